// The report's explorer. explorer.py gives the data. Users' text reaches the page only through
// textContent, and Plotly, which reads some HTML, only through plain().
"use strict";
const PAGE_ROWS = 15, MOST_LEVELS = 24, BINS = 12, MOST_MAP_AXES = 5;
const MOST_LINES = 1500, BEST_LINES = 500, MOST_LINE_AXES = 10;
// An axis of the lines has so many ticks, most without text. Plotly spaces them evenly, and a drag
// snaps to them. What is no number lies APART, beyond the end at 1.
const STOPS = 100, APART = 1.1;
const VIRIDIS = ["#fde725", "#90d743", "#35b779", "#21918c", "#31688e", "#443983", "#440154"];
const COLOURS = VIRIDIS.map((colour, at) => [at / (VIRIDIS.length - 1), colour]);
const SERIES = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#332288", "#999933"];
const FONT = { family: "system-ui, sans-serif", size: 12, color: "#1c1c1c" };
const CONFIG = { displayModeBar: false, responsive: true };

const byId = (id) => document.getElementById(`explore-${id}`);
const sets = JSON.parse(byId("data").textContent);
const plain = (text) => text.replace(/&/g, "&amp;").replace(/</g, "&lt;").replace(/>/g, "&gt;");
const cut = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);
const short = (text, most = 22) => plain(cut(text, most));
const scatter = (row, salt) => Math.abs(Math.sin(12.9898 * row + 78.233 * salt) * 43758.5453) % 1;
const counted = (count) => count.toLocaleString("en");
const number = (value, digits = 3) =>
  String(Math.abs(value) >= 10 ** digits ? Math.round(value) : +value.toPrecision(digits));
const least = (values) => values.reduce((a, b) => Math.min(a, b), Infinity);
const most = (values) => values.reduce((a, b) => Math.max(a, b), -Infinity);

let set, columns, output, state, ranked, merit;

function element(tag, text = "", properties = {}) {
  return Object.assign(document.createElement(tag), { textContent: text }, properties);
}

function estimate({ mean, low, high }, row) {
  if (mean[row] === null) return "";
  const width = high[row] - low[row];
  if (low[row] === null || high[row] === null || width <= 0) return number(mean[row], 6);
  const text = (x) => x.toFixed(Math.min(20, Math.max(0, 1 - Math.floor(Math.log10(width)))));
  return `${text(mean[row])} [${text(low[row])}, ${text(high[row])}]`;
}

// Where an axis's levels lie in the plots, and its bins in a map; and the ticks of both.
function placed(axis) {
  const { levels } = axis, numbers = levels.map((x) => (axis.isNumber ? Number(x) : NaN));
  const finite = numbers.filter(Number.isFinite);
  if (levels.length <= MOST_LEVELS || finite.length < 2) {
    const places = levels.map((_, at) => at), size = Math.ceil(levels.length / MOST_LEVELS);
    const bins = places.map((at) => Math.floor(at / size)), count = bins.at(-1) + 1;
    const ticks = (most, where) => places
      .filter((at) => at % (size * Math.ceil(count / most)) === 0)
      .map((at) => [where[at], levels[at]]);
    const named = new Map(ticks(axis.isNumber ? 12 : MOST_LEVELS, places));
    const step = levels.length <= STOPS ? 1 : size, length = Math.ceil(places.at(-1) / step) + 1;
    const stops = Array.from({ length }, (_, at) => at * step);
    const [lineTicks, mapTicks] = [stops.map((at) => [at, named.get(at) ?? ""]), ticks(5, bins)];
    const range = [0, Math.max(stops.at(-1), 1)];
    return { numbers, places, range, jitter: 0.25, lineTicks, bins, count, mapTicks };
  }
  const [first, last] = [finite[0], finite.at(-1)];
  const isLog = first > 0 && last > 50 * first && finite[finite.length >> 1] < last / 5;
  const [forth, back] = isLog ? [Math.log10, (x) => 10 ** x] : [(x) => x, (x) => x];
  const [low, width] = [forth(first), forth(last) - forth(first)];
  const digits = 3 + Math.max(0, Math.floor(Math.log10(Math.max(-first, last) / (last - first))));
  const at = (share) => number(back(low + share * width), digits);
  const places = numbers.map((x) => (Number.isFinite(x) ? (forth(x) - low) / width : APART));
  const lineTicks = Array.from({ length: STOPS + 1 }, (_, stop) =>
    [stop / STOPS, stop % (STOPS / 4) ? "" : at(stop / STOPS)]);
  const mapTicks = [0, 0.5, 1].map((share) => [share * BINS - 0.5, at(share)]);
  if (finite.length < levels.length) {
    const others = levels.filter((_, level) => !Number.isFinite(numbers[level])).join(", ");
    for (let stop = STOPS + 1; stop < APART * STOPS - 0.5; stop++) lineTicks.push([stop / STOPS, ""]);
    lineTicks.push([APART, others]), (mapTicks[2] = [BINS, others]);
  }
  const bins = places.map((x) => (x > 1 ? BINS : Math.min(Math.floor(x * BINS), BINS - 1)));
  const [range, count] = [[0, most(places)], most(bins) + 1];
  return { numbers, places, range, jitter: 0, lineTicks, bins, count, mapTicks };
}

// A column has a text, a key to sort by, and, if it is numeric, a number for each row.
function columnsOf({ axes, outputs, failed }) {
  const counts = (name, value) => ({ name, value, key: value, text: (row) => `${value(row) ?? ""}` });
  return [
    ...axes.map(({ name, levels, codes, numbers, isNumber }) => ({
      name,
      text: (row) => levels[codes[row]],
      key: (row) => codes[row],
      value: isNumber && ((row) => numbers[codes[row]]),
    })),
    ...outputs.map((each) => ({
      ...counts(each.name, (row) => each.mean[row]),
      text: (row) => estimate(each, row),
    })),
    counts("n", (row) => output.n[row]),
    ...(failed.some(Boolean) ? [counts("failed", (row) => failed[row])] : []),
  ];
}

// The test that a filter's text stands for, or null if it cannot be read.
function filterOf(column, text) {
  if (!column.value || text === "null") {
    const wanted = text.toLowerCase(), isWhole = wanted[0] === "=";
    const test = (own) => (isWhole ? own === wanted.slice(1) : own.includes(wanted));
    return (row) => test(column.text(row).toLowerCase());
  }
  const [, sign, first, second] = text.match(/^([<>]=?|=)?\s*(.+?)(?:\s*\.\.\s*(.+))?$/);
  const [a, b] = [Number(first), Number(second ?? first)];
  if (Number.isNaN(a + b) || (sign && second)) return null;
  const tests = { "<": (x) => x < a, "<=": (x) => x <= a, ">": (x) => x > a, ">=": (x) => x >= a };
  const test = tests[sign] ?? ((x) => a <= x && x <= b);
  return (row) => column.value(row) !== null && test(column.value(row));
}

// Best first. A mean that lacks failed replicates may be biased, so it comes after the others.
function rank() {
  output = set.outputs[byId("output").selectedIndex];
  const { mean } = output, sign = byId("end").value === "lowest" ? 1 : -1;
  const flaw = (row) => (mean[row] === null ? 2 : Math.sign(set.failed[row]));
  ranked = mean.map((_, row) => row);
  ranked.sort((a, b) => flaw(a) - flaw(b) || sign * (mean[a] - mean[b]));
  // Colours follow ranks, and spread most among the best, so that outliers do not flatten them.
  const order = mean.filter((x) => x !== null).sort((a, b) => sign * (a - b));
  const last = Math.max(order.length - 1, 1), shares = new Map();
  order.forEach((value, at) => shares.has(value) || shares.set(value, 1 - Math.sqrt(at / last)));
  const ticks = [0, 0.25, 0.5, 0.75, 1];
  const at = (tick) => order[Math.round((1 - tick) ** 2 * (order.length - 1))] ?? NaN;
  merit = { of: (row) => shares.get(mean[row]), ticks, texts: ticks.map((x) => number(at(x), 4)) };
}

const filtered = () => ranked.filter((row) => state.filters.every((test) => test(row)));

function selected() {
  const within = (row) =>
    [...state.brushes].every(([{ place }, spans]) =>
      spans.some(([low, high]) => place(row) !== null && low <= place(row) && place(row) <= high));
  return filtered().filter(within);
}

function showTable(rows) {
  const { sorted, sign } = state;
  if (sorted) {
    const lacks = (row) => sorted.key(row) === null;
    rows = rows.toSorted((a, b) => lacks(a) - lacks(b) || sign * (sorted.key(a) - sorted.key(b)));
  }
  const lines = rows.slice(0, state.shown).map((row) => {
    const line = element("tr");
    line.append(...columns.map((column) => element("td", column.text(row))));
    return line;
  });
  byId("rows").replaceChildren(...lines);
  byId("more").hidden = rows.length <= state.shown;
  const order = sign > 0 ? "ascending" : "descending";
  columns.forEach((each) => each.head.setAttribute("aria-sort", each === sorted ? order : "none"));
}

function showBest(rows) {
  const [row] = rows, all = counted(ranked.length);
  const among = rows.length < ranked.length ? `${counted(rows.length)} of ${all}` : all;
  const setting = () => set.axes.map((x) => `${x.name}=${x.levels[x.codes[row]]}`).join(" ");
  byId("best").textContent = !rows.length || output.mean[row] === null
    ? `No selected setting has a value of ${output.name}.`
    : `The ${byId("end").value} ${output.name} of ${among} settings is ` +
      `${estimate(output, row)}, at ${setting()}`;
}

// The axes along which the output's rank changes most, in their own order.
function leading(count) {
  const rows = ranked.filter((row) => output.mean[row] !== null);
  const spread = ({ bins, codes, count }) => {
    const [sums, sizes] = [Array(count).fill(0), Array(count).fill(0)];
    rows.forEach((row) => ((sums[bins[codes[row]]] += merit.of(row)), sizes[bins[codes[row]]]++));
    return sums.reduce((total, sum, bin) => total + (sizes[bin] && sum ** 2 / sizes[bin]), 0);
  };
  const order = set.axes.map((axis) => [spread(axis), axis]).sort((a, b) => b[0] - a[0]);
  return set.axes.filter((axis) => order.slice(0, count).some(([, each]) => each === axis));
}

async function showLines() {
  const all = filtered().filter((row) => output.mean[row] !== null);
  const share = all.length > MOST_LINES ? (MOST_LINES - BEST_LINES) / (all.length - BEST_LINES) : 1;
  const rows = all.filter((row, at) => at < BEST_LINES || scatter(row, -1) < share).reverse();
  byId("thinned").textContent = share < 1
    ? `The best ${BEST_LINES} are drawn, and a sample of the other ${counted(all.length - BEST_LINES)}.`
    : "";
  const axes = leading(MOST_LINE_AXES), means = output.mean.filter((x) => x !== null);
  output.place ??= (row) => output.mean[row];
  const dimension = (owner, more) => ({
    label: short(owner.name), values: rows.map(owner.place),
    constraintrange: state.brushes.get(owner), ...more,
  });
  const dimensions = [
    ...axes.map((axis, at) => dimension(axis, {
      range: axis.range, tickvals: axis.lineTicks.map(([place]) => place),
      // These alone are not read as HTML. Equal ones would be merged, so each has invisible spaces.
      ticktext: axis.lineTicks.map(([, text], tick) => cut(text, 16) + "\u200b".repeat(tick + 1)),
      values: rows.map((row) => {
        const place = axis.place(row) + axis.jitter * (scatter(row, at) - 0.5);
        return Math.min(Math.abs(place), axis.range[1] - Math.abs(axis.range[1] - place)); // mirrored
      }),
    })),
    dimension(output, { range: [least(means), most(means)], tickformat: ".4~g" }),
  ];
  const colorbar = { tickvals: merit.ticks, ticktext: merit.texts, thickness: 12, outlinewidth: 0 };
  const line = { color: rows.map(merit.of), colorscale: COLOURS, cmin: 0, cmax: 1, colorbar };
  const layout = { font: FONT, height: 380, margin: { l: 70, r: 60, t: 60, b: 24 } };
  const plot = byId("lines"), unselected = { line: { color: "#ddd", opacity: 0.3 } };
  const fonts = { labelfont: FONT, tickfont: FONT, rangefont: { color: "transparent" } };
  const trace = { type: "parcoords", dimensions, line: { ...line, showscale: true }, unselected };
  await Plotly.react(plot, rows.length ? [{ ...trace, ...fonts }] : [], layout, CONFIG);
  const owners = new Map(plot.data[0]?.dimensions.map((x, at) => [x, [...axes, output][at]]));
  plot.removeAllListeners("plotly_restyle");
  plot.on("plotly_restyle", () => {
    state.brushes.clear();
    for (const [{ constraintrange: spans }, owner] of owners) {
      if (spans?.length) state.brushes.set(owner, Array.isArray(spans[0]) ? spans : [spans]);
    }
    showSelection();
  });
}

function showMaps(rows) {
  const axes = leading(MOST_MAP_AXES), holder = byId("maps");
  const pairs = axes.flatMap((x, at) => axes.slice(at + 1).map((y) => [x, y]));
  while (holder.children.length > pairs.length) Plotly.purge(holder.lastChild), holder.lastChild.remove();
  while (holder.children.length < pairs.length) holder.append(element("div"));
  byId("maps-part").hidden = !pairs.length;
  byId("fewer").textContent = axes.length < set.axes.length
    ? `The maps have the ${axes.length} of the ${set.axes.length} axes that matter most` +
      (set.axes.length > MOST_LINE_AXES ? `, and the lines have ${MOST_LINE_AXES}.` : ".")
    : "";
  const scale = ({ name, mapTicks, count }) => ({
    title: { text: short(name), standoff: 2 }, tickfont: { size: 11 }, tickangle: 0,
    tickvals: mapTicks.map(([place]) => place), ticktext: mapTicks.map(([, x]) => short(x, 8)),
    range: [-0.5, count - 0.5], fixedrange: true, showgrid: false, zeroline: false,
  });
  return Promise.all(pairs.map(([x, y], at) => {
    const best = Array.from({ length: y.count }, () => Array(x.count).fill(null));
    for (const row of rows) {
      if (output.mean[row] !== null) best[y.bins[y.codes[row]]][x.bins[x.codes[row]]] ??= row;
    }
    const each = (of) => best.map((line) => line.map((row) => (row === null ? null : of(row))));
    const about = (row) => [
      `${short(output.name)} ${estimate(output, row)}`,
      ...axes.map((axis) => `${short(axis.name)}=${short(axis.levels[axis.codes[row]])}`),
    ].join("<br>");
    const trace = {
      type: "heatmap", z: each(merit.of), text: each(about), hoverinfo: "text", hoverongaps: false,
      colorscale: COLOURS, zmin: 0, zmax: 1, showscale: false,
    };
    const [column, line] = [x, y].map((axis) => rows.slice(0, 1).map((row) => axis.bins[axis.codes[row]]));
    const dot = { x: column, y: line, mode: "markers", marker: { color: "white" }, hoverinfo: "skip" };
    const margin = { l: 74, r: 16, t: 8, b: 42 };
    const layout = { font: FONT, height: 220, margin, xaxis: scale(x), yaxis: scale(y) };
    return Plotly.react(holder.children[at], [trace, dot], layout, CONFIG);
  }));
}

function showProgress() {
  const { search } = set;
  byId("search").hidden = !search;
  if (!search) return;
  byId("outcome").textContent = search.lines.join("\n");
  const better = search.lowest ? Math.min : Math.max;
  const traces = search.studies.flatMap(({ name, values }, at) => {
    let best = null;
    const soFar = values.map((x) => (best = x === null ? best : better(best ?? x, x)));
    const shared = { name: short(name, 60), legendgroup: `${at}`, hoverinfo: "x+y" };
    const marker = { color: SERIES[at], size: 5, opacity: 0.5 };
    return [
      { ...shared, y: values, mode: "markers", marker, showlegend: false },
      { ...shared, y: soFar, mode: "lines", line: { color: SERIES[at], shape: "hv" } },
    ];
  });
  const values = search.studies.flatMap((each) => each.values).filter((x) => x !== null);
  const isLog = least(values) > 0 && most(values) > 100 * least(values);
  const layout = {
    font: FONT, height: 300, margin: { l: 10, r: 10, t: 10, b: 10 },
    showlegend: search.studies.length > 1,
    xaxis: { title: { text: "Candidate" }, automargin: true, zeroline: false },
    yaxis: { title: { text: short(search.objective, 40) }, automargin: true, zeroline: false },
  };
  if (isLog) Object.assign(layout.yaxis, { type: "log", exponentformat: "power" });
  return Plotly.react(byId("progress"), traces, layout, CONFIG);
}

async function showSelection() {
  const rows = selected();
  showBest(rows), showTable(rows);
  await showMaps(rows);
}

async function showAll() {
  byId("body").setAttribute("aria-busy", "true");
  await Promise.all([showSelection(), showLines()]);
  byId("body").setAttribute("aria-busy", "false");
}

function readFilters() {
  state.filters = columns.flatMap((column) => {
    const text = column.input.value.trim(), test = text && filterOf(column, text);
    column.input.setAttribute("aria-invalid", test === null);
    return test ? [test] : [];
  });
  state.shown = PAGE_ROWS;
  return showAll();
}

function makeHeads() {
  const [names, inputs] = [element("tr"), element("tr")];
  for (const column of columns) {
    const onclick = () => {
      Object.assign(state, { sign: state.sorted === column ? -state.sign : 1, sorted: column });
      showTable(selected());
    };
    const placeholder = column.value ? "e.g. >1, 1..5" : "contains";
    const oninput = () => (clearTimeout(state.timer), (state.timer = setTimeout(readFilters, 250)));
    column.input = element("input", "", { placeholder, oninput, ariaLabel: `Filter ${column.name}` });
    (column.head = names.appendChild(element("th"))).append(element("button", column.name, { onclick }));
    inputs.appendChild(element("th")).append(column.input);
  }
  byId("heads").replaceChildren(names, inputs);
}

function reset() {
  state = { filters: [], brushes: new Map(), shown: PAGE_ROWS, sorted: null, sign: 1 };
  rank(), makeHeads();
  return showAll();
}

function choose() {
  set = sets[byId("set").selectedIndex];
  for (const axis of set.axes) {
    Object.assign(axis, placed(axis), { place: (row) => axis.places[axis.codes[row]] });
  }
  columns = columnsOf(set);
  byId("output").replaceChildren(...set.outputs.map(({ name }) => element("option", name)));
  byId("end").value = set.lowest ? "lowest" : "highest";
  byId("notes").textContent = set.notes.join(" ");
  return Promise.all([showProgress(), reset()]);
}

async function start() {
  const bytes = Uint8Array.from(atob(byId("plotly").textContent), (x) => x.charCodeAt(0));
  const unpacked = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  new Function(await new Response(unpacked).text())();
  byId("body").hidden = false;
  byId("set").append(...sets.map(({ title }) => element("option", title)));
  byId("set").selectedIndex = sets.length - 1;
  byId("set").parentElement.hidden = sets.length < 2;
  byId("set").onchange = choose;
  byId("output").onchange = byId("end").onchange = () => {
    state.brushes.delete(output), (state.sorted = null);
    rank(), showAll();
  };
  byId("reset").onclick = reset;
  byId("more").onclick = () => ((state.shown *= 4), showTable(selected()));
  await choose();
}

start();
