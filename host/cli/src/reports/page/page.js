// Draws the page from its data. Users' text only ever becomes a text node, never markup.

/**
 * @typedef {{group: string, name: string}} Column
 * @typedef {[name: string, value: string, before: string | null]} Fact
 * @typedef {{allowed: boolean, summary: string, mark: string | null, facts: Fact[]}} Content
 * @typedef {[namespace: string, sourcesByCellAndFact: number[][][]]} Member
 * @typedef {{cells: [column: number, content: number][], members: Member[]}} Row
 * @typedef {{mark: string, title: string, lines: string[]}} Section
 * @typedef {{columns: Column[], contents: Content[], sourceLines: string[], rows: Row[]}} Matrix
 * @typedef {{title: string, summary: string, sections: Section[]}} Heading
 */

/** The most cells that are drawn at once. More would make the filter slow to answer. */
const CELLS_PER_PAGE = 8000;
const NAMES_PER_ROW = 3;
const SOURCES_PER_FACT = 8;

/** @param {string} id */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @type {{report: Heading, matrix: Matrix, isDiff: boolean}} */
const { report, matrix, isDiff } = JSON.parse(byId("data").textContent ?? "");
const table = /** @type {HTMLTableElement} */ (byId("matrix"));
const filter = /** @type {HTMLInputElement} */ (byId("filter"));
const changedOnly = /** @type {HTMLInputElement} */ (byId("changed"));

/** @type {Row[]} The rows in the table, each with only the namespaces that the filter keeps. */
let shownRows = [];
/** @type {number[]} */
let shownColumns = [];
let pages = 1;

/**
 * @param {string} tag
 * @param {Record<string, string>} attributes
 * @param {(Node | string)[]} children
 */
function element(tag, attributes, ...children) {
	const made = document.createElement(tag);
	for (const [name, value] of Object.entries(attributes))
		made.setAttribute(name, value);
	made.append(...children);
	return made;
}

/** @param {Row} row */
const isChanged = (row) =>
	row.cells.some(([, content]) => matrix.contents[content].mark);

/**
 * Returns the rows that the filter keeps. Each word of the filter must be in a namespace's name, or in the name of
 * something that the row may use.
 */
function matchingRows() {
	const words = filter.value.toLowerCase().split(/\s+/).filter(Boolean);
	return matrix.rows.flatMap((row) => {
		if (changedOnly.checked && !isChanged(row)) return [];
		const usable = row.cells
			.filter(
				([, content]) =>
					matrix.contents[content].allowed || matrix.contents[content].mark,
			)
			.map(([column]) => matrix.columns[column].name.toLowerCase());
		const left = words.filter(
			(word) => !usable.some((name) => name.includes(word)),
		);
		const members = row.members.filter(([name]) =>
			left.every((word) => name.toLowerCase().includes(word)),
		);
		return members.length > 0 ? [{ cells: row.cells, members }] : [];
	});
}

function drawTable() {
	const rows = matchingRows();
	/** @type {Set<number>} */
	const columns = new Set();
	shownRows = [];
	for (const row of rows) {
		if (shownRows.length * columns.size > pages * CELLS_PER_PAGE) break;
		shownRows.push(row);
		for (const [column, content] of row.cells) {
			if (!changedOnly.checked || matrix.contents[content].mark)
				columns.add(column);
		}
	}
	shownColumns = [...columns].sort((one, other) => one - other);
	table.replaceChildren(
		drawHead(),
		element("tbody", {}, ...shownRows.map(drawRow)),
	);

	const total = matrix.rows.reduce((sum, row) => sum + row.members.length, 0);
	const matching = rows.reduce((sum, row) => sum + row.members.length, 0);
	const hidden = rows.length - shownRows.length;
	byId("count").textContent = `${matching} of ${total} namespaces`;
	byId("more").textContent = `Show more rows (${hidden} left)`;
	byId("more").hidden = hidden === 0;
	choose(table.tBodies[0].rows[0]?.cells[0]);
}

function drawHead() {
	const columns = shownColumns.map((column) => matrix.columns[column]);
	const groups = [...new Set(columns.map(({ group }) => group))].map((name) => {
		const colspan = String(
			columns.filter(({ group }) => group === name).length,
		);
		return element("th", { scope: "colgroup", colspan }, name);
	});
	return element(
		"thead",
		{},
		element(
			"tr",
			{},
			element("th", { scope: "col", rowspan: "2" }, "Namespaces"),
			...groups,
		),
		element(
			"tr",
			{},
			...columns.map(({ name }) => element("th", { scope: "col" }, name)),
		),
	);
}

/** @param {Row} row */
function drawRow(row) {
	const contents = new Map(row.cells);
	const cells = shownColumns.map((column) =>
		drawCell(matrix.contents[contents.get(column) ?? -1]),
	);
	return element(
		"tr",
		{},
		element("th", { scope: "row", tabindex: "-1" }, someNames(row)),
		...cells,
	);
}

/** @param {Content | undefined} content */
function drawCell(content) {
	if (content?.summary)
		return element(
			"td",
			{ class: content.mark ?? "", tabindex: "-1" },
			content.summary,
		);
	if (content?.mark)
		return element("td", { class: content.mark, tabindex: "-1" }, content.mark);
	const [style, sign, label] = content?.allowed
		? ["yes", "✓", "allowed"]
		: ["no", "–", "not allowed"];
	return element(
		"td",
		{ class: style, "aria-label": label, tabindex: "-1" },
		sign,
	);
}

/** @param {Row} row */
function someNames({ members }) {
	const names = members.slice(0, NAMES_PER_ROW).map(([name]) => name);
	const more = members.length - names.length;
	return names.join(", ") + (more > 0 ? ` and ${more} more` : "");
}

/**
 * Makes a cell the table's one tab stop, and shows its details.
 * @param {HTMLTableCellElement | undefined} cell
 */
function choose(cell) {
	table.querySelector('[tabindex="0"]')?.setAttribute("tabindex", "-1");
	if (!cell) {
		byId("details").replaceChildren(
			element("p", { class: "faint" }, "No namespace matches."),
		);
		return;
	}
	cell.tabIndex = 0;
	const row =
		shownRows[
			/** @type {HTMLTableRowElement} */ (cell.parentElement).sectionRowIndex
		];
	const details =
		cell.cellIndex === 0
			? describeRow(row)
			: describeCell(row, shownColumns[cell.cellIndex - 1]);
	byId("details").replaceChildren(...details);
}

/** @param {Row} row */
function describeRow({ members }) {
	const title =
		members.length === 1
			? "One namespace"
			: `${members.length} namespaces with the same permissions`;
	return [
		element("h2", {}, title),
		element("p", {}, members.map(([name]) => name).join(", ")),
	];
}

/**
 * @param {Row} row
 * @param {number} column
 */
function describeCell(row, column) {
	const position = row.cells.findIndex(([own]) => own === column);
	const facts =
		position < 0 ? [] : matrix.contents[row.cells[position][1]].facts;
	const terms = facts.flatMap(([name, value, before], fact) => {
		const lines = [
			...new Set(row.members.flatMap(([, sources]) => sources[position][fact])),
		];
		const texts = lines
			.slice(0, SOURCES_PER_FACT)
			.map((line) => matrix.sourceLines[line]);
		if (lines.length > texts.length)
			texts.push(
				`and ${lines.length - texts.length} more; filter by a namespace`,
			);
		const shown =
			before === null
				? element("b", {}, value)
				: element("b", { class: "changed" }, `${before} → ${value}`);
		return [
			element("dt", {}, name, " ", shown),
			...texts.map((text) => element("dd", { class: "source" }, text)),
		];
	});
	return [
		element("h2", {}, matrix.columns[column].name),
		element("p", { class: "faint" }, `in ${someNames(row)}`),
		terms.length > 0
			? element("dl", {}, ...terms)
			: element("p", {}, "Nothing grants this here."),
	];
}

/** @param {KeyboardEvent} event */
function moveFocus(event) {
	const cell = /** @type {HTMLTableCellElement} */ (event.target);
	const row = /** @type {HTMLTableRowElement} */ (cell.parentElement)
		.sectionRowIndex;
	const column = cell.cellIndex;
	/** @type {Record<string, [number, number] | undefined>} */
	const targets = {
		ArrowUp: [row - 1, column],
		ArrowDown: [row + 1, column],
		ArrowLeft: [row, column - 1],
		ArrowRight: [row, column + 1],
		Home: [row, 0],
		End: [row, shownColumns.length],
		PageUp: [Math.max(row - 10, 0), column],
		PageDown: [Math.min(row + 10, shownRows.length - 1), column],
	};
	const target = targets[event.key];
	if (!target || event.altKey || event.metaKey) return;
	event.preventDefault();
	table.tBodies[0].rows[target[0]]?.cells[target[1]]?.focus();
}

/** @param {Section} section */
function drawSection({ mark, title, lines }) {
	const heading = [
		element("span", { class: `mark ${mark}` }, mark),
		" ",
		title,
	];
	if (lines.length === 0) return element("p", {}, ...heading);
	const list = element("ul", {});
	for (const line of lines) list.append(element("li", {}, line));
	return element("details", {}, element("summary", {}, ...heading), list);
}

function redraw() {
	pages = 1;
	drawTable();
}

document.title = report.title;
byId("title").textContent = report.title;
byId("summary").textContent = report.summary;
for (const section of report.sections)
	byId("sections").append(drawSection(section));
byId("changed-label").hidden = !isDiff;
changedOnly.checked = matrix.rows.some(isChanged);

filter.addEventListener("input", redraw);
changedOnly.addEventListener("change", redraw);
table.addEventListener("keydown", moveFocus);
table.addEventListener("focusin", (event) =>
	choose(/** @type {HTMLTableCellElement} */ (event.target)),
);
byId("more").addEventListener("click", () => {
	const firstNew = shownRows.length;
	pages *= 2;
	drawTable();
	table.tBodies[0].rows[firstNew]?.cells[0].focus();
});
document.addEventListener("keydown", (event) => {
	if (event.key !== "/" || event.target === filter) return;
	event.preventDefault();
	filter.focus();
});
drawTable();
