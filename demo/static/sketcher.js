// The sketcher: renders the layout, and connects it to its controls.

const KEYBOARD_STEP = 0.02;
const NO_LABEL = "?";
const HINTS = {
  default: "Drag to draw. To move a box, select it or drag its label.",
  selected: "Drag it to move, its edges to resize, elsewhere to draw.",
  tooSmall: "That box was too small to paint. Drag out a larger one.",
};

const stage = findElement(".stage");
const handles = createElement("div", "handles"); // of the selected box
handles.append(...["nw", "ne", "se", "sw", "move"].map((name) => createElement("i", `handle ${name}`)));
const focusStage = () => stage.focus({ preventScroll: true });
const state = new LayoutState(renderSketcher);
const labelPicker = new LabelPicker(findElement(".label-picker"));
const gestures = new Gestures(stage, state, {
  createBox,
  onDrag() {
    renderBoxes();
    updateLiveImage();
  },
  onBoxDrawn(event) {
    state.commit();
    openLabelPicker(event, { isNewBox: true });
  },
  onBoxTooSmall() {
    state.rollBack();
    renderHint(HINTS.tooSmall);
  },
  onTagClicked: openLabelPicker,
});

const includesLabel = (labels, label) => labels.some((other) => normalizeLabel(other) === normalizeLabel(label));
const isKnownLabel = (label) => includesLabel(model.labels, label);
const isKnownColor = (color) => !color || model.colors.includes(color);
const includesObject = (objects, object) => objects.some((other) => isEqualJson(toPlainObject(other), toPlainObject(object)));

function markIfUnsupported(node, { label, color }) {
  node.classList.toggle("unsupported", label !== NO_LABEL && !(isKnownLabel(label) && isKnownColor(color)));
  node.classList.toggle("unlabelled", label === NO_LABEL);
  return node;
}

function renderBoxes() {
  renderObjects(stage, state.objects, (boxElement, tag, object) => {
    tag.dataset.id = object.id;
    for (const node of [boxElement, tag]) markIfUnsupported(node, object).classList.toggle("selected", object.id === state.selectedId);
  });
  const { selectedObject } = state;
  if (!selectedObject) return handles.remove();
  handles.style.setProperty("--label-color", getOutlineColor(selectedObject));
  markIfUnsupported(setBoxPosition(handles, selectedObject.box), selectedObject);
  if (!handles.isConnected) stage.append(handles);
}

function renderChips() {
  const chips = state.objects.map((object) => {
    const onclick = () => {
      state.selectObject(object.id);
      focusStage();
    };
    const properties = { textContent: object.label, ariaPressed: object.id === state.selectedId, onclick };
    return markIfUnsupported(applyColors(createElement("button", "chip", properties), object), object);
  });
  findElement(".chips").replaceChildren(...chips);
}

function renderExamples() {
  const buttons = Object.entries(model.examples).map(([name, objects]) => {
    const button = createElement("button", "example", { onclick: () => loadExample(objects) });
    const thumbnail = createElement("span", "thumbnail", { ariaHidden: true });
    thumbnail.append(...objects.map(createBoxElement));
    button.append(thumbnail, name);
    return button;
  });
  findElement(".examples").replaceChildren(...buttons);
}

// Its last box is selected if it is free to move, so that the first drag moves it.
function loadExample(objects) {
  state.replaceObjects(objects);
  const { id, box } = state.objects.at(-1);
  state.selectObject(box[2] - box[0] < 1 ? id : null);
}

// The controls for the selected box take the hint's line, so nothing below it moves.
function renderHint(errorMessage) {
  const { selectedObject } = state;
  renderColorPicker(findElement(".color-picker"), selectedObject, model.colors, setColor);
  findAction("unmarkBox").hidden = !canUnmarkSelection();
  const hasControls = !findElement(".color-picker").hidden || canUnmarkSelection();
  const status = findElement("#sketcher .status");
  status.textContent = errorMessage ?? (selectedObject ? HINTS.selected : HINTS.default);
  status.classList.toggle("error", Boolean(errorMessage));
  status.hidden = !errorMessage && hasControls;
}

// Why the model cannot generate this layout, or undefined.
function findLayoutError() {
  const { label } = state.objects.find(({ label }) => !isKnownLabel(label)) ?? {};
  const { color } = state.objects.find(({ color }) => !isKnownColor(color)) ?? {};
  if (label === NO_LABEL) return "A box has no label yet. Label or delete the one marked “?”.";
  if (label) return `This model has no “${label}”. Nearest spellings: ${suggestLabels(label, model.labels).join(", ")}. Relabel or delete the marked box.`;
  if (color) return `This model takes no colour “${color}”. Select the marked box and change its colour.`;
}

function renderSketcher() {
  const { objects, frame, selectedObject, undoStack, redoStack } = state;
  findElement("#sketcher").style.setProperty("--aspect-ratio", getAspectRatio(frame));
  renderFrameFields(frame, model);
  renderBoxes();
  renderChips();
  renderHint(labelPicker.isOpen ? undefined : findLayoutError());
  const enabledActions = {
    relabelBox: selectedObject,
    removeBox: selectedObject,
    undo: undoStack.length,
    redo: redoStack.length,
    clearLayout: objects.length,
  };
  for (const [name, isEnabled] of Object.entries(enabledActions)) findAction(name).disabled = !isEnabled;
  updateLiveImage();
}

// Returns the id of a new box without a label, or null at the limit.
function createBox(box) {
  if (state.objects.length < limits.max_objects) return state.appendObject({ label: NO_LABEL, box });
  renderHint(`The page takes at most ${limits.max_objects} boxes.`);
  return null;
}

// The picker stays bound to this object if the selection changes. A new box and its first label are one undo step.
function openLabelPicker(event, { isNewBox = false } = {}) {
  labelPicker.dismiss();
  if (!state.selectedObject) return;
  const [id, openedJson] = [state.selectedId, state.committedJson];
  function onClose({ label, color, text, isCancelled }) {
    const object = state.findObject(id);
    const options = { amend: isNewBox && state.committedJson === openedJson };
    if (label || isCancelled) focusStage();
    if (!object) return;
    if (isCancelled && options.amend) return state.undo();
    Object.assign(object, { label: label ?? (text || object.label), color: color ?? object.color });
    // The next drag on a new background should draw on it, not move it.
    const isBackground = includesLabel(model.stuff_labels, object.label) || getArea(object.box) > 0.5;
    if (isNewBox && label && isBackground && state.selectedId === id) state.selectedId = null;
    state.commit(options);
  }
  // A phone's keyboard would cover the list.
  labelPicker.open({ model, object: state.selectedObject, shouldFocus: event.pointerType !== "touch", onClose });
  renderHint();
}

function canUnmarkSelection() {
  return Boolean(state.selectedObject && isPhotoOrEdit(view.image) && includesObject(view.image.metadata.objects, state.selectedObject));
}

function setColor(color) {
  if (!state.selectedObject) return;
  state.selectedObject.color = color;
  state.commit();
  focusStage();
}

function cycleColor(offset) {
  const colors = [undefined, ...model.colors];
  setColor(colors.at((colors.indexOf(state.selectedObject?.color) + offset) % colors.length));
}

function cycleSelection(offset) {
  const { objects, selectedObject } = state;
  const index = selectedObject ? objects.indexOf(selectedObject) + offset : Math.min(offset, 0);
  if (objects.length) state.selectObject(objects.at(index % objects.length).id);
}

function adjustSelectedBox(event, dx, dy) {
  if (!state.selectedObject) return;
  const { box } = state.selectedObject;
  state.selectedObject.box = event.shiftKey ? resizeBox(box, "se", dx, dy) : moveBox(box, dx, dy);
  state.commit({ amend: event.repeat });
}

function changeFrame(changes) {
  state.frame = { ...state.frame, ...changes };
  if (state.frame.shape !== "own" && state.frame.scale === "own") state.frame.scale = "1";
  state.commit();
}

// A layout file with a size has its boxes in pixels.
function serializeLayout() {
  const size = getFrameSize(state.frame, model);
  if (!size) return JSON.stringify({ objects: state.plainObjects });
  const toPixels = (box) => box.map((value, axis) => Number((value * size[axis % 2]).toFixed(2)));
  const objects = state.plainObjects.map((object) => ({ ...object, box: toPixels(object.box) }));
  return JSON.stringify({ width: size[0], height: size[1], objects });
}

const sketchActions = {
  addBox(event) {
    const id = createBox([0.3, 0.3, 0.7, 0.7]);
    if (id === null) return;
    state.selectedId = id;
    state.commit();
    openLabelPicker(event, { isNewBox: true });
  },
  relabelBox: openLabelPicker,
  removeBox: () => state.removeObject(state.selectedId),
  unmarkBox() {
    if (canUnmarkSelection()) state.unmarkedObjects.push(toPlainObject(state.selectedObject));
    state.removeObject(state.selectedId);
  },
  undo: () => state.undo(),
  redo: () => state.redo(),
  clearLayout: () => state.replaceObjects([]),
  exportLayout() {
    const href = "data:application/json," + encodeURIComponent(serializeLayout() + "\n");
    createElement("a", "", { href, download: "layout.json" }).click();
  },
};

function handleStageKey(event) {
  const removeBox = event.shiftKey ? sketchActions.unmarkBox : sketchActions.removeBox;
  const action = gestures.isActive ? { escape: () => gestures.cancel() }[event.key.toLowerCase()] : {
    arrowleft: () => adjustSelectedBox(event, -KEYBOARD_STEP, 0),
    arrowright: () => adjustSelectedBox(event, KEYBOARD_STEP, 0),
    arrowup: () => adjustSelectedBox(event, 0, -KEYBOARD_STEP),
    arrowdown: () => adjustSelectedBox(event, 0, KEYBOARD_STEP),
    "[": () => cycleSelection(-1),
    "]": () => cycleSelection(1),
    escape: () => state.selectObject(null),
    enter: sketchActions.relabelBox,
    delete: removeBox,
    backspace: removeBox,
    n: sketchActions.addBox,
    c: () => cycleColor(event.shiftKey ? -1 : 1),
  }[event.key.toLowerCase()];
  if (!action || event.ctrlKey || event.metaKey || findElement("#shortcuts").matches(":popover-open")) return;
  event.preventDefault();
  action(event);
}

// Undo works wherever the focus is, except in a text field, which has its own.
function handleUndoKey(event) {
  const action = { z: event.shiftKey ? sketchActions.redo : sketchActions.undo, y: sketchActions.redo }[event.key?.toLowerCase()];
  const isTyping = event.target.matches("[type=text]") && (event.target !== labelPicker.input || labelPicker.input.value);
  if (!action || !(event.ctrlKey || event.metaKey) || isTyping || gestures.isActive) return;
  event.preventDefault();
  if (labelPicker.isOpen) {
    labelPicker.close({});
    focusStage();
  }
  action();
}

function connectSketcher() {
  bindActions(sketchActions);
  stage.addEventListener("keydown", handleStageKey);
  document.addEventListener("keydown", handleUndoKey);
  for (const name of ["shape", "scale"]) findField(name).onchange = ({ target }) => changeFrame({ [name]: target.value });
  new ResizeObserver(renderBoxes).observe(stage);
}
