// Runs a job, streams one, and is refused, all through @grpc/grpc-js. Prints what it saw as JSON.
const grpc = require("@grpc/grpc-js");
const loader = require("@grpc/proto-loader");

const [protoFolder, place, token] = process.argv.slice(2);
const definition = loader.loadSync("sandgate/v1/jobs.proto", {
  includeDirs: [protoFolder],
  keepCase: true,
});
const { Jobs } = grpc.loadPackageDefinition(definition).sandgate.v1;
const jobs = new Jobs(place, grpc.credentials.createInsecure(), { "grpc.enable_http_proxy": 0 });
const metadata = new grpc.Metadata();
metadata.set("authorization", `Bearer ${token}`);

function run(job, ...options) {
  return new Promise((resolve) => jobs.Run(job, ...options, (error, result) => resolve(error ?? result)));
}

async function main() {
  const result = await run({ language: "python", code: "print(6*7)" }, metadata);
  const refusal = await run({ shell: "true" });
  let streamed = 0;
  for await (const progress of jobs.Stream({ shell: "head -c 3000000 /dev/zero" }, metadata)) {
    for (const chunk of progress.chunks ?? []) streamed += chunk.data.length;
  }
  console.log(JSON.stringify({ stdout: result.stdout, streamed, refusal: refusal.code }));
  jobs.close();
}

main();
