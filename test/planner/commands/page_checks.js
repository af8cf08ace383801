// Opens the pages that page_test.cpp wrote, and leaves the faults that it finds as the text of its own.

const PAGES = ["transformer.html", "cnn.html", "names.html"];
const WIDTHS = [320, 720, 920, 1280];
const MARKUP = "</title></svg>\"'><img src=x onerror=alert()><script>alert()</script>&amp;";
const ELEMENTS = /^(html|head|meta|title|style|body|h[123]|p|div|span|b|i|wbr|table|tbody|t[rhd]|details|summary|svg|path|line|circle)$/;
const SLACK = 1; // In pixels.

const faults = new Set();
const all = (page, selector) => [...page.querySelectorAll(selector)];
const styleOf = (element) => element.ownerDocument.defaultView.getComputedStyle(element);

function expect(holds, fault) {
  if (!holds) faults.add(fault);
}

function load(frame) {
  return new Promise((resolve) => frame.addEventListener("load", () => resolve(frame), { once: true }));
}

function open(source) {
  const frame = Object.assign(document.createElement("iframe"), { src: source, height: 800 });
  return load(document.body.appendChild(frame));
}

/** A rectangle for each line of text that shows, with the cell or paragraph that it belongs in. */
function listLines(page) {
  const lines = [];
  const range = page.createRange();
  for (const walker = page.createTreeWalker(page.body, NodeFilter.SHOW_TEXT); walker.nextNode(); ) {
    const node = walker.currentNode;
    if (!node.data.trim() || !node.parentElement.checkVisibility()) continue;
    let box = node.parentElement;
    while (styleOf(box).display === "inline") box = box.parentElement;
    range.selectNode(node);
    const rects = [...range.getClientRects()];
    const isBroken = rects.length > 1 && /^[a-z_(]{1,15}$/.test(node.data);
    for (const rect of rects) lines.push({ rect, box, isBroken, text: node.data.slice(0, 30) });
  }
  return lines.sort((a, b) => a.rect.top - b.rect.top);
}

function findLayoutFaults(page) {
  const found = [];
  const width = page.documentElement.clientWidth;
  if (page.documentElement.scrollWidth > width) found.push("it scrolls sideways");
  const lines = listLines(page);
  lines.forEach(({ rect, box, isBroken, text }, index) => {
    const room = box.getBoundingClientRect();
    const spill = Math.max(room.left - rect.left, rect.right - Math.min(room.right, width), rect.bottom - room.bottom);
    if (isBroken) found.push(`"${text}" is broken within a word`);
    if (spill > SLACK) found.push(`"${text}" is clipped`);
    for (let next = index + 1; lines[next]?.rect.top < rect.bottom - SLACK; ++next) {
      const other = lines[next].rect;
      if (Math.min(rect.right, other.right) - Math.max(rect.left, other.left) > SLACK) {
        found.push(`"${text}" overlaps "${lines[next].text}"`);
      }
    }
  });
  return found;
}

function checkBlocksOpen(name, page) {
  for (const details of all(page, "details")) {
    const row = details.querySelector(":scope > div.row:not(.heading)");
    expect(!row.checkVisibility(), `${name}: a block is open from the start`);
    details.querySelector("summary").click();
    expect(row.checkVisibility(), `${name}: a block does not open`);
  }
}

/** `meanings` has what each colour stood for on the pages before. */
function checkColours(name, page, meanings) {
  const explained = new Set();
  for (const swatch of all(page, ".legend i")) {
    const colour = styleOf(swatch).backgroundColor;
    const meaning = swatch.nextSibling.data.trim();
    for (const [key, value] of [[colour, meaning], [meaning, colour]]) {
      expect((meanings.get(key) ?? value) === value, `${name}: ${key} is ${meanings.get(key)} and ${value}`);
      meanings.set(key, value);
    }
    expect(colour !== styleOf(page.body).color, `${name}: ${meaning} has no colour`);
    explained.add(colour);
  }
  for (const area of all(page, ".chart path")) {
    expect(meanings.get(styleOf(area).fill) === area.textContent, `${name}: ${area.textContent} has another's colour`);
  }
  for (const mark of all(page, ".chart path, .layers .bar i, .graph svg [class]")) {
    expect(explained.has(styleOf(mark).color), `${name}: no legend explains ${mark.getAttribute("class")}`);
  }
}

function checkCharts(name, page) {
  const charts = all(page, ".chart");
  expect(charts.length >= 3, `${name}: a chart is missing`);
  const curve = charts.at(-1).querySelector("path").getBoundingClientRect();
  const room = charts.at(-1).getBoundingClientRect();
  const fills = ["left", "right", "top", "bottom"].every((side) => Math.abs(curve[side] - room[side]) <= SLACK);
  expect(fills, `${name}: the memory curve does not fill its chart`);
}

function checkInert(name, page) {
  for (const element of all(page, "*")) {
    expect(ELEMENTS.test(element.localName), `${name}: it has a ${element.localName}`);
    const attribute = element.getAttributeNames().find((key) => /^(on.*|id|src|href)$/.test(key));
    expect(!attribute, `${name}: a ${element.localName} has ${attribute}`);
  }
  expect(page.defaultView.performance.getEntriesByType("resource").length === 0, `${name}: it loads something`);
}

/** The checks of layout have to see faults that are put there. */
function checkTheChecks(page) {
  for (const [rule, fault] of [["td { max-width: 1em; overflow: hidden }", "clipped"], ["h1 { margin-bottom: -1em }", "overlaps"]]) {
    page.styleSheets[0].insertRule(rule, page.styleSheets[0].cssRules.length);
    expect(findLayoutFaults(page).some((found) => found.includes(fault)), `nothing ${fault} under ${rule}`);
  }
}

/** A notebook puts each output into its own page as markup. */
async function checkNotebook(markup, text) {
  const notebook = document.body.appendChild(document.createElement("div"));
  notebook.innerHTML = "<style>h1 { display: none }</style><p>A cell</p>";
  const look = () => ["color", "font", "margin"].map((key) => styleOf(notebook.querySelector("p"))[key]).join();
  const before = look();
  notebook.insertAdjacentHTML("beforeend", markup + markup);
  const frames = await Promise.all(all(notebook, "iframe").map(load));
  expect(frames.length === 2 && look() === before && !notebook.querySelector("[id]"), "the page leaks into the notebook");
  frames[0].contentDocument.querySelector(".layers summary").click();
  for (let count = 0; count < 3; ++count) await new Promise(requestAnimationFrame);
  for (const frame of frames) {
    const page = frame.contentDocument;
    expect(page.body.textContent === text, "the notebook shows another page");
    expect(page.querySelector("h1").checkVisibility(), "the notebook's style leaks into the page");
    expect(page.documentElement.scrollHeight <= frame.clientHeight, "the page scrolls inside the notebook");
  }
  expect(frames[0].clientHeight > frames[1].clientHeight, "opening a block does not make room for it, and only there");
}

async function checkAll() {
  const meanings = new Map();
  const pages = [];
  for (const name of PAGES) {
    const frame = await open(name);
    const page = frame.contentDocument;
    checkBlocksOpen(name, page);
    for (const width of WIDTHS) {
      frame.width = width;
      findLayoutFaults(page).forEach((fault) => faults.add(`${name} at ${width}: ${fault}`));
    }
    checkColours(name, page, meanings);
    checkCharts(name, page);
    checkInert(name, page);
    pages.push(page);
  }
  const [transformer, cnn, names] = pages;
  expect(transformer.querySelector(".layers summary").textContent.startsWith("4 × blocks.0-3"), "blocks are not folded");
  expect(names.title.includes(MARKUP) && names.querySelector(".layers").textContent.includes(MARKUP), "a name is changed");
  const frame = await open("frame.html");
  await checkNotebook(frame.contentDocument.querySelector("template").innerHTML, names.body.textContent);
  checkTheChecks(cnn);
  return pages.length;
}

// The browser prints this page once it has loaded, which a frame that is still being written puts off.
const pending = document.body.appendChild(document.createElement("iframe")).contentDocument;
pending.open();
checkAll()
  .catch((error) => expect(false, error.stack))
  .then((count) => {
    const lines = [`${count} pages, ${faults.size} faults`, ...[...faults].slice(0, 40)];
    document.body.replaceChildren(Object.assign(document.createElement("pre"), { textContent: lines.join("\n") }));
    pending.close();
  });
