import js from "@eslint/js";
import globals from "globals";
import tseslint from "typescript-eslint";

const restrict = (...patterns) => ({ "no-restricted-imports": ["error", { patterns }] });
const engine = { regex: "^@number0/iroh", message: "Only daemon/net/ imports the engine." };

export default tseslint.config(
  { ignores: ["dist", ".tap"] },
  js.configs.recommended,
  { languageOptions: { globals: globals.node } },
  {
    files: ["**/*.ts"],
    extends: [tseslint.configs.recommendedTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
      "@typescript-eslint/explicit-module-boundary-types": "error",
      "@typescript-eslint/no-non-null-assertion": "error",
      ...restrict(engine),
    },
  },
  { files: ["daemon/net/**"], rules: { "no-restricted-imports": "off" } },
  {
    files: ["cli/**", "mcp-bridge/**"],
    rules: restrict(engine, {
      regex: "/(certs/|daemon/(?!api/|control\\.js$))",
      message: "Clients use daemon/api/, and daemon/control.js for what must work with no daemon running.",
    }),
  },
  // It replaces a person's file just as the daemon does, with no daemon running.
  { files: ["mcp-bridge/registration/user-file.ts"], rules: restrict(engine) },
  {
    files: ["certs/**"],
    rules: restrict(engine, {
      regex: "^node:(fs|net|dgram|http|tls|child_process)|/daemon/",
      message: "certs/ is pure: no sockets, no files, no daemon.",
    }),
  },
  {
    files: ["daemon/services/**"],
    rules: restrict(engine, { regex: "/(net|fleet)/", message: "Services know no peers or paths." }),
  },
);
