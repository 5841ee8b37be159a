// Joins the declarations that tsc wrote into dist/index.d.ts, leaving out all that no export refers to.
import { readFileSync, writeFileSync } from "node:fs";
import { Extractor, ExtractorConfig } from "@microsoft/api-extractor";
import { inRoot } from "./build-steps.js";

const TYPES = inRoot("dist/index.d.ts");

const config = ExtractorConfig.prepare({
  packageJsonFullPath: inRoot("package.json"),
  configObject: {
    projectFolder: inRoot(),
    mainEntryPointFilePath: inRoot("build/types/index.d.ts"),
    compiler: { tsconfigFilePath: inRoot("tsconfig.json") },
    dtsRollup: { enabled: true, untrimmedFilePath: TYPES },
    newlineKind: "lf",
  },
});

/** API Extractor turns `export type { Device }` into the export of a class, which the JavaScript does not have. */
function restoreTypeExports(text, values) {
  const names = [];
  const declarations = text.replace(/^export (declare (?:abstract )?class (\w+))/gm, (exported, declared, name) => {
    if (name in values) return exported;
    names.push(name);
    return declared;
  });
  return `${declarations}export type { ${names.join(", ")} };\n`;
}

if (!Extractor.invoke(config).succeeded) process.exit(1);
// Only the names are wanted, and an addon that was built with a sanitizer would end this process.
process.env.SOFTVERBS_DISABLE = "addon";
writeFileSync(TYPES, restoreTypeExports(readFileSync(TYPES, "utf8"), await import("../dist/index.js")));
