// Rendering of boxes and their tags, for the sketcher and the viewer.

const LABEL_COLORS = {
  sky: "#2f86d6", clouds: "#66799b", sea: "#0c7489", river: "#1d6fa5", water: "#1f7fa8",
  sand: "#b07d21", grass: "#558b1f", tree: "#1f6b3a", bush: "#3f7a45", mountain: "#6d5f92",
  rock: "#75695e", snow: "#5c8fa8", dirt: "#8a5a33", road: "#555b66", building: "#a5513c",
  wall: "#8c7b66", "floor-wood": "#7d5230", window: "#3f8fb5", bed: "#5563a8", "dining table": "#6b4a32",
  pizza: "#c2611f", person: "#b5485d", dog: "#96682c", cat: "#8a6d4b", zebra: "#3d3d45", bus: "#b8860b",
  giraffe: "#b3701c",
};
const NEUTRAL_COLOR = "#52525b"; // for the label of an object that has a `color`, so that the two never clash

// How to display an object's `color`. Other names are left to CSS.
const OBJECT_COLORS = {
  black: "#18181b", gray: "#8e8e96", white: "#ffffff", red: "#dc2f2f", orange: "#f58a1f", brown: "#85552d",
  yellow: "#f5d22e", green: "#36a14a", blue: "#2f6fe0", purple: "#8b46c9", pink: "#f59ac2",
};

// As on the server: case, spacing and COCO's suffixes do not matter.
const normalizeLabel = (label) =>
  label.normalize().toLowerCase().trim().replace(/\s+/g, " ").replace(/-(other|stuff)$/, "");

function getLabelColor(label) {
  const name = normalizeLabel(label);
  if (Object.hasOwn(LABEL_COLORS, name)) return LABEL_COLORS[name];
  const hash = [...name].reduce((sum, character) => (sum * 31 + character.codePointAt(0)) % 997, 7);
  return `hsl(${(hash * 47) % 360} 62% 42%)`;
}

function getObjectColor(color) {
  if (Object.hasOwn(OBJECT_COLORS, color)) return OBJECT_COLORS[color];
  return CSS.supports("color", color) ? color : OBJECT_COLORS.gray;
}

const getOutlineColor = ({ label, color }) => (color ? NEUTRAL_COLOR : getLabelColor(label));

// Sets the CSS variables for an object's label and `color`, and returns `node`.
function applyColors(node, { label, color }) {
  if (label) node.style.setProperty("--label-color", getOutlineColor({ label, color }));
  if (color) {
    node.style.setProperty("--object-color", getObjectColor(color));
    node.classList.add("has-color");
    node.title = color;
  }
  return node;
}

const getArea = ([x0, y0, x1, y1]) => (x1 - x0) * (y1 - y0);

function setBoxPosition(node, [x0, y0, x1, y1]) {
  const [left, top, width, height] = [x0, y0, x1 - x0, y1 - y0].map((fraction) => 100 * fraction + "%");
  Object.assign(node.style, { left, top, width, height });
  return node;
}

const createBoxElement = (object) => setBoxPosition(applyColors(createElement("div", "box"), object), object.box);

const renderedObjects = new WeakMap(); // root → {key, boxElements, tags}

// The elements are reused while only the boxes change. New ones would repaint all of `root` in each frame of a drag,
// on the cores that the drafts need.
function getObjectElements(root, objects) {
  const key = JSON.stringify(objects.map(({ label, color }) => [label, color]));
  if (renderedObjects.get(root)?.key !== key) {
    const boxElements = objects.map(createBoxElement);
    const tags = objects.map((object) => applyColors(createElement("span", "tag", { textContent: object.label }), object));
    root.replaceChildren(...boxElements, ...tags);
    renderedObjects.set(root, { key, boxElements, tags });
  }
  return renderedObjects.get(root);
}

// Renders `objects` into `root`, largest first. `decorate(boxElement, tag, object)` may modify each, idempotently.
function renderObjects(root, objects, decorate = () => {}) {
  const sorted = objects.toSorted((a, b) => getArea(b.box) - getArea(a.box));
  const { boxElements, tags } = getObjectElements(root, sorted);
  sorted.forEach((object, index) => decorate(boxElements[index], tags[index], object));

  const bounds = [root.clientWidth, root.clientHeight];
  const sizes = tags.map((tag) => [tag.offsetWidth, tag.offsetHeight]); // all reads precede the writes
  const occupiedRects = [];
  sorted.forEach(({ box }, index) => {
    const rect = findTagRect(box.map((value, axis) => value * bounds[axis % 2]), sizes[index], bounds, occupiedRects);
    occupiedRects.push(rect);
    setBoxPosition(boxElements[index], box);
    Object.assign(tags[index].style, { left: rect[0] + "px", top: rect[1] + "px" });
  });
}

// The first position along the box's outline that is within `bounds` and overlaps no other tag. All in pixels.
function findTagRect([x0, y0, x1, y1], [width, height], bounds, occupiedRects) {
  const corners = [[x0, y0], [x1 - width, y0], [x0, y1 - height], [x1 - width, y1 - height]];
  const outside = [[x0, y0 - height], [x0, y1]];
  const rows = Array.from({ length: Math.ceil(bounds[1] / (height || 1)) }, (_, index) => (index + 1) * height);
  const stacked = rows.flatMap((offset) => [[x0, y0 + offset], [x0, y0 - offset]]);
  const isSmall = x1 - x0 < width || y1 - y0 < 2 * height; // its tag would hide it
  const rects = [...(isSmall ? [...outside, ...corners] : [...corners, ...outside]), ...stacked].map(([x, y]) => {
    const [left, top] = [clamp(x, 0, bounds[0] - width), clamp(y, 0, bounds[1] - height)];
    return [left, top, left + width, top + height];
  });
  const intersects = (a, b) => [0, 1].every((axis) => Math.min(a[axis + 2], b[axis + 2]) - Math.max(a[axis], b[axis]) > 0.5);
  return rects.find((rect) => !occupiedRects.some((other) => intersects(rect, other))) ?? rects[0];
}
