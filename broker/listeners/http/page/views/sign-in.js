// The form that asks for a token.
import { mono, notice } from "../components/basics.js";
import { brand } from "../components/shell.js";
import { h } from "../lib/dom.js";

export function renderSignIn(error, signIn) {
  function onsubmit(event) {
    const { token } = event.target.elements;

    event.preventDefault();
    signIn(token.value.trim());
    token.value = "";
  }
  return h(
    "main",
    { class: "sign-in" },
    h(
      "form",
      { class: "card", onsubmit },
      h("h1", {}, brand()),
      error && notice("bad", error.message),
      h(
        "div",
        { class: "field" },
        h("label", { for: "token" }, "Token"),
        h("input", { id: "token", type: "password", autocomplete: "off", required: true }),
      ),
      h("button", { class: "primary" }, "Sign in"),
      h(
        "p",
        { class: "note" },
        "The token stays in this tab. An administrator makes one with ",
        mono("sandgate token create"),
        ".",
      ),
    ),
  );
}
