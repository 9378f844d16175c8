import js from "@eslint/js";
import globals from "globals";
import tseslint from "typescript-eslint";

const PATTERN =
  "CallExpression[callee.property.name=/^(match|matchOnly|rejects|throws)$/] > :not(:first-child).arguments";
const IS_EXACT = "[value.callee.name=exactly], [value.regex], [value.raw=/^\\d+$/]";
const looseCode = {
  selector: `${PATTERN} Property[key.name=code]:not(${IS_EXACT})`,
  message: "A string also matches part of a longer code. Use exactly() from test/support/exactly.js.",
};

export default tseslint.config(
  { ignores: ["dist", ".tap"] },
  js.configs.recommended,
  { languageOptions: { globals: globals.node } },
  { files: ["test/**"], rules: { "no-restricted-syntax": ["error", looseCode] } },
  {
    files: ["**/*.ts", "**/*.tsx"],
    extends: [tseslint.configs.recommendedTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
      "@typescript-eslint/explicit-module-boundary-types": "error",
      "@typescript-eslint/no-non-null-assertion": "error",
      "no-restricted-syntax": [
        "error",
        {
          selector: "VariableDeclarator[id.type='ArrayPattern'][init.type='ArrayExpression']",
          message: "Declare each variable on its own line.",
        },
        { selector: "ReturnStatement > UnaryExpression[operator='void']", message: "Put the return on its own line." },
        { selector: "UnaryExpression[operator='void'] > AssignmentExpression", message: "Assign in a statement." },
      ],
    },
  },
);
