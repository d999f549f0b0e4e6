// Uses the operator's page as a person would, and prints what it showed as JSON.
const { chromium } = require("playwright-core");

const [browserPath, url, token, screenshotPath] = process.argv.slice(2);

async function main() {
  const browser = await chromium.launch({
    executablePath: browserPath,
    args: ["--no-sandbox", "--disable-gpu", "--disable-quic", "--no-proxy-server"],
  });
  const page = await browser.newPage({ viewport: { width: 1180, height: 760 } });
  const seen = { faults: [] };
  page.setDefaultTimeout(90000);
  page.on("pageerror", (error) => seen.faults.push(error.message));
  await page.goto(url);

  await page.fill("#token", "sg_wrong");
  await page.click("#sign-in button");
  seen.refusal = await page.locator("#notice:not(:empty)").textContent();
  await page.fill("#token", token);
  await page.click("#sign-in button");

  await page.click("#jobs tr:has-text('running') button");
  seen.output = await page.locator("#output pre:has-text('</script>')").textContent();
  await page.click("#approvals button");
  seen.request = await page.locator("#request pre:not(:empty)").textContent();
  await page.waitForSelector("#load polyline[points*=',']", { state: "attached" });
  seen.denials = await page.locator("#denials table").textContent();
  seen.workers = await page.locator("#workers table").textContent();
  await page.screenshot({ path: screenshotPath, fullPage: true });

  await page.fill("#reason", "only for the first");
  await page.click("#reject");
  await page.locator("#approvals button").nth(1).waitFor({ state: "detached" });
  await page.click("#approvals button");
  await page.waitForSelector("#request:visible");
  seen.nextReason = await page.inputValue("#reason");
  await page.click("#grant");
  await page.waitForSelector("#approvals :text('None.')");
  seen.foreignElements = await page.locator("main img, main script, main b").count();
  seen.title = await page.title();
  seen.url = page.url();
  await page.click("#sign-out");
  seen.afterSignOut = await page.locator("body").textContent();
  await browser.close();
  console.log(JSON.stringify(seen));
}

main();
