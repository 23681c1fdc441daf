// Run the built site's own search, and print where each query leads: search.js SITE QUERY...
const fs = require("node:fs");
const vm = require("node:vm");

const [site, ...queries] = process.argv.slice(2);
const folder = `${site}/assets/javascripts/workers`;
const script = fs.readdirSync(folder).find((name) => name.endsWith(".js"));
const listeners = [];
let reply;
const worker = {
  console,
  addEventListener: (_, listener) => listeners.push(listener),
  postMessage: (message) => reply(message.data),
  importScripts: () => {},
};
vm.runInNewContext(fs.readFileSync(`${folder}/${script}`, "utf8"), Object.assign(worker, { self: worker }));

const [SETUP, QUERY] = [0, 2];
const ask = (message) =>
  new Promise((resolve) => {
    reply = resolve;
    listeners.forEach((listener) => listener({ data: message }));
  });

(async () => {
  const index = JSON.parse(fs.readFileSync(`${site}/search/search_index.json`, "utf8"));
  await ask({ type: SETUP, data: { ...index, options: { suggest: false } } });
  const found = {};
  for (const query of queries) {
    const pages = (await ask({ type: QUERY, data: query })).items;
    found[query] = pages.map((hits) => hits[0].location);
  }
  console.log(JSON.stringify(found));
})();
