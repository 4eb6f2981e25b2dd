// With a folder, writes the gzipped scripts of the Python package's pages there. Without, builds the npm package.

import { mkdir, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { build } from "esbuild";

const PEERS = ["three", "@sparkjsdev/spark"];

async function bundled(entry, options = {}) {
  const common = { bundle: true, minify: true, write: false, target: "es2022", legalComments: "none" };
  return (await build({ entryPoints: [entry], ...common, ...options })).outputFiles[0].text;
}

async function licences(names) {
  const texts = await Promise.all(names.map((name) => readFile(`node_modules/${name}/LICENSE`, "utf8")));
  return { js: names.map((name, index) => `/*! ${name}\n${texts[index]}*/`).join("\n") };
}

const define = {
  WORKER_SOURCE: JSON.stringify(await bundled("src/streaming/worker.ts")),
  PLAYER_STYLE: JSON.stringify(await bundled("src/element/player.css")),
  STUDIO_STYLE: JSON.stringify(await bundled("src/studio/studio.css")),
};
const own = { define, footer: await licences(["crc-32", "fzstd"]) };
const whole = { define, footer: await licences([...PEERS, "crc-32", "fzstd"]) };

const [pages] = process.argv.slice(2);
const files = pages
  ? {
      "page.js.gz": gzipSync(await bundled("src/page.ts", whole), { level: 9 }),
      "studio.js.gz": gzipSync(await bundled("src/studio/main.ts", whole), { level: 9 }),
    }
  : {
      "index.js": await bundled("src/index.ts", { ...own, format: "esm", external: PEERS }),
      "decoder.js": await bundled("src/decoder/index.ts", { ...own, format: "esm" }),
      "standalone.js": await bundled("src/index.ts", { ...whole, format: "esm" }),
    };
await mkdir(pages ?? "dist", { recursive: true });
for (const [name, content] of Object.entries(files)) await writeFile(join(pages ?? "dist", name), content);
