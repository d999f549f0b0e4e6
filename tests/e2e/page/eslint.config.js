// The rules for the operator's page.
const js = require("@eslint/js");
const globals = require("globals");

const PARSE_MARKUP = ["innerHTML", "outerHTML", "insertAdjacentHTML", "setHTMLUnsafe", "srcdoc"];

module.exports = [
  js.configs.recommended,
  {
    languageOptions: { sourceType: "module", globals: globals.browser },
    rules: {
      eqeqeq: "error",
      "max-lines-per-function": ["error", 40],
      "no-eval": "error",
      "no-implied-eval": "error",
      "no-restricted-properties": ["error", ...PARSE_MARKUP.map((property) => ({ property }))],
      "no-var": "error",
      "prefer-const": "error",
    },
  },
];
