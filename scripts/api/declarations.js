// Every declaration that a user can reach from the package's entry point.
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import ts from "typescript";
import { inRoot } from "../build-steps.js";

const TYPES = inRoot("dist/index.d.ts");

function format(input) {
  const args = [inRoot("node_modules/@biomejs/biome/bin/biome"), "format", "--stdin-file-path=api.d.ts"];
  return execFileSync(process.execPath, args, { cwd: inRoot(), input, encoding: "utf8" });
}

function namesIn(node) {
  const reference = node.typeName ?? node.exprName ?? (ts.isExpressionWithTypeArguments(node) && node.expression);
  return [...(reference ? [reference.getText()] : []), ...node.getChildren().flatMap(namesIn)];
}

function describe(statement, typeExports) {
  const name = (statement.declarationList?.declarations[0] ?? statement).name.text;
  const isTypeExport = typeExports.includes(name);
  const text = statement.getText();
  const comment = statement.jsDoc?.at(-1).getText() ?? "";
  return {
    name,
    isExported: isTypeExport || text.startsWith("export "),
    kind: isTypeExport ? "opaque" : /^(?:export )?declare (?:abstract )?(\w+)/.exec(text)[1],
    comment: comment.replace(/^\/\*\*|\*\/$|^ \*(?!\/) ?/gm, "").trim(),
    code: text.replace(/^(export )?declare /, "").replace(/^ +(#private;|private .*;)\n/gm, ""),
    mentions: namesIn(statement),
  };
}

/** In the order of their names. Overloads, and a constant with its type, come as one. */
export function readDeclarations() {
  const { statements } = ts.createSourceFile(TYPES, format(readFileSync(TYPES)), ts.ScriptTarget.Latest, true);
  const clauses = statements.filter((statement) => ts.isExportDeclaration(statement) && statement.isTypeOnly);
  const typeExports = clauses.flatMap(({ exportClause }) => exportClause.elements.map(({ name }) => name.text));
  const declarations = new Map();
  for (const statement of statements) {
    if (ts.isImportDeclaration(statement) || ts.isExportDeclaration(statement)) continue;
    const part = describe(statement, typeExports);
    const first = declarations.get(part.name);
    if (first === undefined) declarations.set(part.name, part);
    else {
      first.comment = `${first.comment}\n${part.comment}`.trim();
      first.code += `\n${part.code}`;
      first.mentions.push(...part.mentions);
    }
  }
  return [...declarations.values()];
}
