// Uses the HTML pages in Chromium as a reviewer would. `authoring::page` writes them and runs this.
// With SCREENSHOTS set to a folder, it also saves a picture of each page there.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { createRequire } from "node:module";
import { join } from "node:path";
import { pathToFileURL } from "node:url";

const [folder, hostileText] = process.argv.slice(2);
const { chromium } = createRequire(import.meta.url)(
	process.env.PLAYWRIGHT_CORE ?? "playwright-core",
);
const executablePath = execFileSync("sh", ["-c", "command -v chromium"], {
	encoding: "utf8",
}).trim();
const browser = await chromium.launch({
	executablePath,
	args: ["--disable-quic", "--disable-gpu"],
});

/** Fails if the page asks for anything but itself, logs an error or opens a dialog. */
async function withPage(name, use) {
	const page = await browser.newPage({
		viewport: { width: 1500, height: 560 },
	});
	const url = pathToFileURL(join(folder, `${name}.html`)).href;
	const surprises = [];
	page.on(
		"request",
		(request) => request.url() === url || surprises.push(request.url()),
	);
	page.on("console", (message) => surprises.push(message.text()));
	page.on("pageerror", (error) => surprises.push(error.message));
	page.on("dialog", (dialog) => surprises.push(dialog.message()));
	await page.goto(url);
	await use({
		page,
		rows: () => page.locator("tbody th").allTextContents(),
		details: () => page.locator("#details").innerText(),
		cell: async (row, column) => {
			const columns = await page
				.locator("thead tr:nth-child(2) th")
				.allTextContents();
			assert(columns.includes(column), `${column} is not among ${columns}`);
			return page
				.locator("tbody tr", { hasText: row })
				.locator("td")
				.nth(columns.indexOf(column));
		},
		picture: () =>
			process.env.SCREENSHOTS &&
			page.screenshot({ path: join(process.env.SCREENSHOTS, `${name}.png`) }),
	});
	assert.deepEqual(surprises, []);
}

try {
	await withPage(
		"effective",
		async ({ page, rows, details, cell, picture }) => {
			assert.deepEqual(await rows(), ["research", "support"]);
			await (await cell("support", "web-fetch@r1")).click();
			assert.match(
				await details(),
				/fetches\s+2\s+policy tier-standard, policies.platform.tiers.yaml:\d+/,
			);

			// The rest of this page is tested with the keyboard alone.
			await page.keyboard.press("/");
			await page.keyboard.type("Save-note");
			assert.deepEqual(await rows(), ["research"]);
			await page.keyboard.press("Control+A");
			await page.keyboard.press("Backspace");
			for (const key of [
				"Tab",
				"ArrowDown",
				"End",
				"Home",
				...Array(5).fill("ArrowRight"),
			])
				await page.keyboard.press(key);
			assert.match(await details(), /^acme-small\s+in support\s+from acme at/);
			await page.keyboard.press("ArrowLeft");
			assert.match(
				await details(),
				/^acme-large\s+in support\s+withheld\s+policy tier-standard/,
			);
			await page.keyboard.press("Tab");
			assert.equal(
				await page.evaluate(() => document.activeElement.id),
				"details",
			);
			await (await cell("support", "web-fetch@r1")).click();
			await picture();
		},
	);

	await withPage("large", async ({ page, rows, details, cell, picture }) => {
		assert.equal((await rows()).length, 501);
		assert.match((await rows())[0], /^team-0, .* and 497 more$/);
		await (await cell("and 497 more", "output tokens")).click();
		assert.match(await details(), /and 492 more/);
		await picture();
		await page.getByLabel("Filter").fill("team-998");
		assert.deepEqual(await rows(), ["team-998"]);
		await (await cell("team-998", "output tokens")).click();
		assert.match(await details(), /16000\s+policy team-998, teams.yaml:\d+$/);
	});

	await withPage("diff", async ({ page, rows, cell, picture }) => {
		assert.equal(await page.title(), "Policy diff: mixed");
		assert.deepEqual(await rows(), ["support"]);
		assert.equal(
			await (await cell("support", "output tokens")).innerText(),
			"16000 → 8000",
		);
		assert.equal(
			await (await cell("support", "acme-small")).innerText(),
			"removed",
		);
		assert.equal(
			await (await cell("support", "acme-large")).innerText(),
			"added",
		);
		assert.equal(
			await (await cell("support", hostileText)).innerText(),
			"added",
		);
		assert.equal(await page.locator("img").count(), 0);
		await page.getByLabel("Only what changed").uncheck();
		assert.equal(
			await (await cell("support", "word-count@r1")).innerText(),
			"✓",
		);
		assert.deepEqual(await rows(), ["research", "support"]);
		await (await cell("support", "output tokens")).click();
		await picture();
	});
} finally {
	await browser.close();
}
