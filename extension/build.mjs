// Builds the bundle into adept/viz/static. With --check, only verifies that it is up to date.
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { build } from "esbuild";

// anywidget sends the whole bundle with every widget.
const LIMIT = 100_000;

// Private members get short names too, unless the same word is used in any other way.
const source = readdirSync("src").map((name) => readFileSync(`src/${name}`, "utf8")).join("");
const PRIVATE = /(?<=private (?:async |get |\*)?)\w+(?=[ :!(])/g;
const otherWords = new Set(source.replace(PRIVATE, "").replace(/this\.\w+/g, "").match(/\w+/g));
const members = source.match(PRIVATE).filter((name) => !otherWords.has(name));

const { outputFiles } = await build({
  entryPoints: [
    "src/widget.ts",
    "src/page.ts",
    "src/watch.ts",
    "styles/viewer.css",
    "styles/watch.css",
  ],
  entryNames: "[name]",
  outdir: "../adept/viz/static",
  bundle: true,
  minify: true,
  mangleProps: new RegExp(`^(${members.join("|")})$`),
  format: "esm",
  target: "es2022",
  write: false,
});

const sent = outputFiles.filter((file) => !file.path.endsWith("page.js"));
const size = sent.reduce((total, file) => total + file.contents.length, 0);
if (size > LIMIT) throw new Error(`The widget's bundle is ${size} bytes; the limit is ${LIMIT}.`);

for (const file of outputFiles) {
  if (!process.argv.includes("--check")) {
    writeFileSync(file.path, file.contents);
  } else if (readFileSync(file.path, "utf8") !== file.text) {
    throw new Error(`${file.path} is out of date. Run \`make bundle\` and commit the result.`);
  }
}
