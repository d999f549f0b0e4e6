// Lets the Python tests call Playwright. Each line of input names a method of an object, and each
// line of output has its result. Objects that are not plain data go back and forth by number.
const { createInterface } = require("node:readline");
const { chromium } = require("playwright-core");

const objects = [];

const tools = {
  launch: (options) => chromium.launch(options),

  // Returns a function that gives the page's errors, and its requests to any other origin than the
  // one that it is given, since the previous call.
  watch(page) {
    const [errors, urls] = [[], []];

    page.on("pageerror", (error) => errors.push(error.stack));
    page.on("console", (message) => {
      if (message.type() === "error" && !message.text().startsWith("Failed to load resource"))
        errors.push(message.text());
    });
    page.on("request", (request) => urls.push(request.url()));
    return (origin) => [
      ...errors.splice(0),
      ...urls.splice(0).filter((url) => !url.includes(origin)),
    ];
  },

  // Leaves the page's calls of that method unanswered.
  withhold: (page, method) => page.route(`**/sandgate.v1.${method}`, () => {}),

  async download(page, locator) {
    const [download] = await Promise.all([page.waitForEvent("download"), locator.click()]);

    return download.path();
  },

  async findViolations(page) {
    if (await page.evaluate("window.axe === undefined"))
      await page.evaluate(require("axe-core").source);

    const { violations } = await page.evaluate("axe.run({ resultTypes: ['violations'] })");
    return violations.map(({ id, nodes }) => `${id}: ${nodes[0].html} ${nodes[0].failureSummary}`);
  },
};

const isData = (value) =>
  Object(value) !== value || Array.isArray(value) || value.constructor === Object;

async function perform({ target, path, args }) {
  let owner = null;
  let member = target === null ? tools : objects[target];

  for (const name of path) [owner, member] = [member, member[name]];

  const value = await member.apply(
    owner,
    args.map((each) => objects[each?.object] ?? each),
  );
  return isData(value) ? { value: value ?? null } : { object: objects.push(value) - 1 };
}

async function main() {
  for await (const line of createInterface({ input: process.stdin })) {
    const answer = await perform(JSON.parse(line)).catch((error) => ({ error: error.message }));

    console.log(JSON.stringify(answer));
  }
}

main();
