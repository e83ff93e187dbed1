// Looks up the explorer's forecasts, all of which were computed in Python.
// A `law` has parallel arrays: `add` (added rows, from 0), `estimate`, `low` and `high`.

const { measures, charts: explorerSpecs, messages } = pageData.explorer;
const getElement = (id) => document.getElementById(id);
const formatCount = (count) => count.toLocaleString("en");
const formatMessage = (key, values) => messages[key].replace(/{(\w+)}/g, (_, name) => values[name]);

/** Parse a count such as 50,000, 50.000, 50k, 1.250m or 2e5. Return NaN if invalid or ambiguous. */
function parseCount(input) {
  const text = input.trim().toLowerCase().replace(/^\+/, "");
  if (/^[1-9]\d{0,2}([.,_'\s])\d{3}(\1\d{3})*$/.test(text)) return Number(text.replace(/\D/g, ""));
  const [, number, suffix] = text.match(/^(\d+(?:\.\d+|,\d{1,2})?(?:e\+?\d+)?)\s?([kmb]?)$/) ?? [];
  return Math.round(Number(number?.replace(",", ".")) * { "": 1, k: 1e3, m: 1e6, b: 1e9 }[suffix]);
}

/** Parse a value such as 0.95, 0,95 or 95%. Return NaN if invalid. */
function parseTarget(input) {
  const value = Number(input.replace("%", "").replace(",", ".").trim() || NaN);
  return input.includes("%") ? value / 100 : value;
}

function findNearestIndex(law, addedCount) {
  const clamped = Math.min(addedCount, law.add.at(-1));
  return findMinimum([...law.add.keys()], (index) => Math.abs(law.add[index] - clamped));
}

function getMessageValues(law, index) {
  const { estimate, low, high } = law.formatted;
  const forecast = { estimate: estimate[index], low: low[index], high: high[index] };
  return { ...forecast, name: law.name, current: estimate[0], add: formatCount(law.add[index]) };
}

function describeForecast(law, addedCount) {
  if (Number.isNaN(addedCount)) return formatMessage("invalidCount");
  if (addedCount < law.add[1]) return formatMessage("smallCount", getMessageValues(law, 1));
  const index = findNearestIndex(law, addedCount);
  const sentence = formatMessage("forecast", getMessageValues(law, index));
  if (law.add[index] === addedCount) return sentence;
  return `${sentence} ${formatMessage(addedCount > law.add.at(-1) ? "limit" : "nearest")}`;
}

function describeRequiredRows(law, target) {
  const example = getMessageValues(law, findNearestIndex(law, law.owned));
  if (!(target > 0)) return formatMessage("invalidTarget", example);
  if (law.maxValue && target > law.maxValue) return formatMessage("outOfRange", { ...example, max: law.maxValue });
  const findFirstMeeting = (values) => values.findIndex((value) => law.sign * (value - target) >= 0);
  const bounds = law.sign > 0 ? [law.high, law.low] : [law.low, law.high];
  const [expected, optimistic, pessimistic] = [law.estimate, ...bounds].map(findFirstMeeting);
  const values = {
    ...getMessageValues(law, expected < 0 ? law.add.length - 1 : expected),
    target: Number(target.toPrecision(8)),
    min: formatCount(law.add.at(optimistic)),
    max: formatCount(law.add.at(pessimistic)),
  };
  if (expected === 0) return formatMessage("met", values);
  if (expected < 0) return formatMessage(optimistic < 0 ? "unreachable" : "unlikely", values);
  const interval = formatMessage(pessimistic < 0 ? "openInterval" : "interval", values);
  return `${formatMessage("required", values)} ${interval}`;
}

function buildPoint(law, index, isSelected) {
  const forecast = { estimate: law.estimate[index], low: law.low[index], high: law.high[index] };
  return { ...forecast, current: law.estimate[0], rows: law.owned + law.add[index], level: law.level, isSelected };
}

const explorerViews = {};

async function plotPoints(name, points) {
  explorerViews[name] ??= drawChart(getElement(`by-${name}`), { ...explorerSpecs[name], datasets: { points } });
  const view = await explorerViews[name];
  await view.data("points", structuredClone(points)).signal("width", view.container().clientWidth).runAsync();
}

const getSelectedMeasure = () => measures[getElement("measure").querySelector(":checked").value];

async function updateExplorer() {
  const { laws } = getSelectedMeasure();
  const law = laws[getElement("operating-point").value];
  const addedCount = parseCount(getElement("add").value);
  const index = addedCount >= law.add[1] ? findNearestIndex(law, addedCount) : 0;
  getElement("name").textContent = getElement("operating-point").ariaValueText = law.name;
  getElement("meaning").textContent = law.meaning;
  getElement("forecast").value = describeForecast(law, addedCount);
  getElement("required").value = describeRequiredRows(law, parseTarget(getElement("target").value));
  await plotPoints("size", law.add.map((_, other) => buildPoint(law, other, other === index)));
  if (laws.length > 1) await plotPoints("point", laws.map((other) => buildPoint(other, index, other === law)));
}

function selectMeasure() {
  const { laws, start } = getSelectedMeasure();
  Object.assign(getElement("operating-point"), { max: laws.length - 1, value: start });
  getElement("slider").hidden = getElement("points").hidden = laws.length < 2;
  return updateExplorer();
}

function startExplorer() {
  const firstTail = measures.findIndex(({ laws }) => laws.length > 1);
  getElement("measure").elements[Math.max(firstTail, 0)].checked = true;
  getElement("add").value = formatCount(getSelectedMeasure().laws[0].owned);
  getElement("measure").addEventListener("change", selectMeasure);
  for (const id of ["operating-point", "add", "target"]) getElement(id).addEventListener("input", updateExplorer);
  getElement("explorer").hidden = false;
  return selectMeasure();
}

await Promise.all([drawFigures(), measures.length && startExplorer()]);
document.body.dataset.drawn = "";
