// The viewer: the current image, what is shown over it, the history and the status.

const imageHistory = new ImageHistory();
const view = {
  image: null, // of the history
  preview: null, // the URL of a draft or of a job's preview, which hides everything else
  gallery: null, // the images to choose among
  attention: null,
  showsStrip: false,
};

const isPhoto = (image) => image.metadata.seed === undefined;
const isPhotoOrEdit = (image) => Boolean(image && !image.stripBlob && (isPhoto(image) || image.metadata.edited));
const fetchBlob = async (dataUrl) => dataUrl && (await fetch(dataUrl)).blob();

function describeImage(image) {
  const { seed, model, edited } = image.metadata;
  return `${isPhoto(image) ? "Photo" : `${edited ? "Edited with seed" : "Seed"} ${seed} · ${model}`} · ${image.size.join("×")}`;
}

function createImageButton(image, src) {
  const button = createElement("button", "", { onclick: () => restoreImage(image), title: describeImage(image) });
  button.ariaPressed = image === view.image;
  button.append(createElement("img", "", { src, alt: button.title }));
  return button;
}

function renderOverlay() {
  const overlay = findElement(".overlay");
  overlay.hidden = !findField("boxes").checked || !view.image || Boolean(view.preview);
  if (!overlay.hidden) renderObjects(overlay, view.image.metadata.objects);
}

function showPreview(url) {
  view.preview = url;
  const { image, gallery, attention, showsStrip } = view;
  const src = url ?? imageHistory.getUrl(image?.blob);
  for (const selector of [".image", ".underlay"]) setImageSource(findElement(selector), src);
  setImageSource(findElement(".attention"), !url && attention);
  findElement(".gallery").hidden = Boolean(url) || !gallery;
  findElement(".strip").hidden = Boolean(url) || !showsStrip;
  findElement("#viewer").style.setProperty("--aspect-ratio", image && !url ? image.size[0] / image.size[1] : getAspectRatio(state.frame));
  renderOverlay();
}

function showImage(image, { gallery = null, showsStrip = false } = {}) {
  Object.assign(view, { image, gallery, showsStrip, attention: null });
  writeStorage("sessionStorage", "image", image.id);
  findElement(".description").textContent = describeImage(image);
  const download = `layoutdiff-${image.metadata.seed ?? "photo"}.png`;
  Object.assign(findElement(".save"), { href: imageHistory.getUrl(image.blob), download, hidden: false });
  if (showsStrip) findElement(".strip").href = findElement(".strip img").src = imageHistory.getUrl(image.stripBlob);
  findElement(".gallery").replaceChildren(...(gallery ?? []).map((item) => createImageButton(item, imageHistory.getUrl(item.blob))));
  renderHistory();
  showPreview(null);
  setLivePaused(isPhotoOrEdit(image));
  renderHint(labelPicker.isOpen ? undefined : findLayoutError());
}

function showAttention(url) {
  Object.assign(view, { attention: url, gallery: null, showsStrip: false });
  showPreview(null);
}

function renderHistory() {
  findElement(".history").replaceChildren(...imageHistory.images.map((image) => createImageButton(image, image.thumbnail)));
}

// Adds the images of a ViewerUpdate to the history, and shows them unless `signal` is aborted meanwhile.
async function receiveImages(update, signal, isLive = false) {
  const stripBlob = await fetchBlob(update.strip);
  const convertImage = async ({ src, ...image }) => ({ ...image, blob: await fetchBlob(src), stripBlob, isLive });
  const images = await Promise.all(update.images.map(convertImage));
  signal.throwIfAborted();
  images.toReversed().forEach((image) => imageHistory.add(image));
  showImage(images[0], { gallery: images.length > 1 ? images : null, showsStrip: Boolean(stripBlob) });
}

// The library's messages are written to follow "error: ".
function formatSentence(message) {
  const sentence = /^[a-z]+ /.test(message) ? message[0].toUpperCase() + message.slice(1) : message;
  return /[\p{L}\p{N})'”]$/u.test(sentence) ? `${sentence}.` : sentence;
}

function showStatus(message, { isError = false, progress } = {}) {
  const [status, text] = [findElement("#viewer .status"), isError ? formatSentence(message) : message];
  if (isError || status.textContent !== text) status.textContent = text; // a drag repeats its message in every frame
  status.classList.toggle("error", isError);
  findElement(".progress-bar").hidden = progress === undefined;
  findElement(".progress-bar").style.width = 100 * (progress ?? 0) + "%";
}

const showError = (error) => showStatus(error.message, { isError: true });

function connectViewer() {
  findField("boxes").onchange = renderOverlay;
  findElement(".attention").onclick = () => showAttention(null);
  findElement(".save").onclick = () => imageHistory.update(view.image, { isLive: false });
  new ResizeObserver(renderOverlay).observe(findElement("#viewer .viewport"));
}
