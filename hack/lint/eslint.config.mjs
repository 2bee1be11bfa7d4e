import js from "@eslint/js";
import globals from "globals";

export default [
  js.configs.recommended,
  {
    languageOptions: { globals: { ...globals.node, Bun: "readonly" } },
    rules: { eqeqeq: ["error", "smart"], "max-len": ["error", 160], "no-var": "error", "prefer-const": "error" },
  },
];
