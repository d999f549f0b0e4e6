// Starts the operator's page. It shows the sign-in form, or else keeps the chosen view up to date.
import { clearActions, renderActions } from "./components/actions.js";
import { renderShell } from "./components/shell.js";
import { readAddress } from "./lib/address.js";
import { listen, patch } from "./lib/dom.js";
import { Session } from "./lib/session.js";
import { Visit } from "./lib/visit.js";
import { chooseView, sections } from "./views/index.js";
import { renderSignIn } from "./views/sign-in.js";

const REFRESH_MS = 2000;
const TOKEN_KEY = "token";

const root = document.querySelector("#root");
let session = null;
let visit = null;
let signInError = null;

function draw() {
  if (session === null) {
    document.title = "Sign in · Sandgate";
    patch(root, renderSignIn(signInError, signIn));
    return;
  }
  document.title = `${visit.title} · Sandgate`;
  patch(root, renderShell({ session, visit, sections, signOut }), renderActions());
}

function startVisit() {
  const address = readAddress();

  visit?.end();
  visit = new Visit(session, chooseView(address, session.rights), address, draw);
  draw();
  visit.refresh();
}

// A change of filters leaves the focus where it is. A change of view moves it to the new heading.
function onNavigated() {
  if (session === null) return;

  const { view, id } = visit;
  startVisit();
  for (const form of root.querySelectorAll("main form")) form.reset();
  scrollTo(0, 0);
  if (visit.view !== view || visit.id !== id) root.querySelector("h1").focus();
}

async function signIn(token) {
  try {
    const opened = await Session.open(token, signOut);

    session?.end();
    session = opened;
    sessionStorage.setItem(TOKEN_KEY, token);
    startVisit();
  } catch (error) {
    signOut(error);
  }
}

function signOut(error = null) {
  sessionStorage.removeItem(TOKEN_KEY);
  session?.end();
  session = visit = null;
  signInError = error;
  clearActions();
  draw();
  root.querySelector("input").focus();
}

// Each tick draws, even if the previous one's calls are still unanswered, so that the page can say
// that its figures are old.
async function onTick() {
  if (session === null || document.hidden) return;

  const asking = session;
  draw();
  visit.refreshIfDue();
  if ((await asking.refresh()) && asking === session) startVisit();
}

listen(draw);
addEventListener("hashchange", onNavigated);
document.addEventListener("visibilitychange", onTick);
setInterval(onTick, REFRESH_MS);
if (sessionStorage.getItem(TOKEN_KEY) === null) signOut();
else signIn(sessionStorage.getItem(TOKEN_KEY));
