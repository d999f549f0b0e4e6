// Says what the vendors' own SDKs make of a request. Reads it, and prints the answer, as JSON.
const { vendor, secret, body, headers } = JSON.parse(require("fs").readFileSync(0, "utf8"));

if (vendor === "slack") {
  const { isValidSlackRequest } = require("@slack/bolt");
  headers["x-slack-request-timestamp"] = Number(headers["x-slack-request-timestamp"]);
  console.log(JSON.stringify(body.map((text) => isValidSlackRequest({ signingSecret: secret, body: text, headers }))));
} else {
  const lark = require("@larksuiteoapi/node-sdk");
  const { requestHandle } = new lark.EventDispatcher({ encryptKey: secret, loggerLevel: lark.LoggerLevel.error });
  const accepts = (text) => {
    const request = Object.assign(Object.create({ headers }), JSON.parse(text));
    return requestHandle.checkIsEventValidated(request) &&
      JSON.parse(new lark.AESCipher(secret).decrypt(request.encrypt)).schema === "2.0";
  };
  console.log(JSON.stringify(body.map(accepts)));
}
