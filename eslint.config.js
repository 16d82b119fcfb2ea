import js from "@eslint/js";
import globals from "globals";

const consoleFiles = "internal/api/console/assets/js/**/*.js";
// Text that starts like a sentence, apart from what HTTP or a person would write the same in every language.
const english = "/^(?!Reprise|Bearer|Content-Type|English|Asia)[A-Z][a-z]/";
const message = "Words that people read go through t`…`, and have a line in zh.js.";

export default [
  { ignores: [".local", "bin", "dist", "**/target"] },
  js.configs.recommended,
  { rules: { "no-unused-vars": ["error", { argsIgnorePattern: "^_" }] } },
  { files: ["test/**/*.js"], languageOptions: { globals: globals.node } },
  { files: [consoleFiles], languageOptions: { globals: globals.browser } },
  {
    files: [consoleFiles],
    ignores: ["**/zh.js"],
    rules: {
      "no-restricted-syntax": ["error",
        { selector: `Literal[value=${english}]`, message },
        { selector: `:not(TaggedTemplateExpression) > TemplateLiteral > TemplateElement[value.raw=${english}]`, message }],
    },
  },
];
