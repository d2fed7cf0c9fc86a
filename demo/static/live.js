// Live mode: a draft for each change, and the full image when the changes stop.
// At most one draft is in flight. Of the layouts that arise meanwhile, only the latest is sent.

const REST_MILLISECONDS = { dragging: 600, released: 200 };
const REMEASUREMENT_DELAYS_MILLISECONDS = [500, 2000, 5000, 15000];
const CLIENT_ID = Math.random().toString(36).slice(2);

const live = {
  speed: null, // {is_available, is_fast} for the model, once the server has measured it
  isPaused: false, // while the image is a photo or an edit, which a new image would replace
  isRestoring: false, // the controls are being set to those of an existing image
  fallbackSeed: Math.floor(Math.random() * 1e6),
  shownKey: null, // identifies the request whose image is shown or under way
  change: null, // {request, isDrafted} until the full image of the latest change is requested
  drafting: null, // the promise of `sendDrafts`
  restTimer: null,
};

function isLiveEnabled() {
  return Boolean(live.speed?.is_available && (readStorage("localStorage", "live") ?? live.speed.is_fast));
}

function renderLiveField() {
  const field = findField("live");
  Object.assign(field, { checked: isLiveEnabled() && !live.isPaused, disabled: !live.speed?.is_available });
  field.parentElement.title = field.disabled ? "Not available for this model on this server" : "Repaint the picture while you drag";
}

function setLivePaused(isPaused) {
  live.isPaused = isPaused;
  renderLiveField();
}

async function measureLiveSpeed() {
  const measuredModel = model;
  live.speed = null;
  renderLiveField();
  const speed = await fetchLiveSpeed();
  if (model !== measuredModel) return;
  setLiveSpeed(speed);
  if (speed?.is_available && !speed.is_fast) remeasureLiveSpeed();
}

const fetchLiveSpeed = () => callEndpoint("measure_drafts", { model: model.name }).catch(() => null);

function setLiveSpeed(speed) {
  live.speed = speed;
  renderLiveField();
  updateLiveImage();
}

// The first measurement shares the cores with the loading of this page. The retries end once the user has made
// a choice or started a job, since live mode would then replace an image unasked.
async function remeasureLiveSpeed() {
  const [measuredModel, { image }] = [model, view];
  const isUntouched = () => model === measuredModel && view.image === image && !activeJob && readStorage("localStorage", "live") === null;
  for (const delay of REMEASUREMENT_DELAYS_MILLISECONDS) {
    await new Promise((resolve) => setTimeout(resolve, delay));
    if (!isUntouched()) return;
    const speed = await fetchLiveSpeed();
    if (speed?.is_fast && isUntouched()) return setLiveSpeed(speed);
  }
}

// The request for the current controls and its key, or {} if they are invalid. Releasing the seed changes no key.
function buildLiveRequest() {
  try {
    const request = buildRequest("generate");
    const seed = request.seed ?? view.image?.metadata.seed ?? live.fallbackSeed;
    return { request: { ...request, seed }, key: JSON.stringify({ ...request, seed: null }) };
  } catch {
    return {};
  }
}

// Ends the drafts. The current controls then count as shown.
function settleLiveImage() {
  clearTimeout(live.restTimer);
  live.change = null;
  live.shownKey = buildLiveRequest().key;
}

function updateLiveImage({ isForced = false } = {}) {
  if (!isLiveEnabled() || live.isPaused || live.isRestoring) return;
  const { request, key } = buildLiveRequest();
  if (request && (isForced || key !== live.shownKey)) {
    cancelJob();
    showStatus("Draft. The full picture follows when you stop.");
    Object.assign(live, { shownKey: key, change: { request, isDrafted: false } });
    live.drafting ??= sendDrafts().finally(() => (live.drafting = null));
  }
  const { change } = live;
  if (!change) return;
  clearTimeout(live.restTimer);
  live.restTimer = setTimeout(async () => {
    await live.drafting;
    if (live.change !== change) return;
    live.change = null;
    runLiveJob(change.request);
  }, REST_MILLISECONDS[gestures.isActive ? "dragging" : "released"]);
}

async function sendDrafts() {
  while (live.change && !live.change.isDrafted) {
    live.change.isDrafted = true;
    // The request for the full image reports any error.
    const { preview } = await callEndpoint("draft", { ...live.change.request, client_id: CLIENT_ID }).catch(() => ({}));
    if (preview && live.change) showPreview(preview);
  }
}

function connectLiveMode() {
  findField("live").onchange = ({ target }) => {
    writeStorage("localStorage", "live", target.checked);
    setLivePaused(false);
    updateLiveImage();
  };
}
