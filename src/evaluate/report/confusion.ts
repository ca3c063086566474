// A classifier's scores on each set, and which classes it takes for which.
import { groupBy } from '../../support/collections.js';
import { formatCount, formatPercent } from '../../support/format.js';
import { classificationEntries, type StoredClassification } from '../classification.js';
import { compare } from '../comparison.js';
import { type Content, figure, Html, html, table } from './html.js';
import { setFigure, setTitle } from './scores.js';

/** With more classes than this, a matrix cannot be read, and the commonest mistakes are listed. */
const MOST_IN_A_MATRIX = 24;
const MISTAKES_LISTED = 20;

const STYLE = new Html(`<style>
.confusion { width: auto; } .confusion :is(td, th) { min-width: 2.6em; text-align: center; unicode-bidi: plaintext; }
.confusion tbody th { text-align: right; vertical-align: middle; } .confusion .none { color: var(--rule); }
</style>`);

/** For each set, a table of all the systems that were scored on it, and the confusions of the latest. */
export function classificationSection(all: readonly StoredClassification[]): Content {
  const figures = [...groupBy(all, ({ set }) => set)].flatMap(([path, scored]) => {
    const latest = scored[scored.length - 1];
    const rows = compare(scored.flatMap((scores) => classificationEntries(scores.system, scores)));
    const size = `${formatCount(latest.utterances, 'utterance')} of ${formatCount(latest.perClass.length, 'class')}`;
    const confusions = latest.perClass.length > MOST_IN_A_MATRIX ? mistakesFigure : matrixFigure;
    return [setFigure(path, rows, size), confusions(`${setTitle(path)}: confusions of ${latest.system}`, latest)];
  });
  return (
    figures.length > 0 &&
    html`<section id="classification"><h2>Classes</h2>${STYLE}<div class="figures">${figures}</div></section>\n`
  );
}

/** By the JSON of a label and a guess. */
function pairCounts({ perUtterance }: StoredClassification): Map<string, number> {
  const counts = new Map<string, number>();
  for (const { label, guess } of perUtterance) {
    const pair = JSON.stringify([label, guess]);
    counts.set(pair, (counts.get(pair) ?? 0) + 1);
  }
  return counts;
}

function matrixFigure(title: string, scores: StoredClassification): Html {
  const [{ perClass }, counts] = [scores, pairCounts(scores)];
  const rows = perClass.map(({ label, truths, f1 }) => {
    const cells = perClass.map(({ label: guess }) => {
      const count = counts.get(JSON.stringify([label, guess]));
      if (!count) return html`<td class="none">0</td>`;
      const [colour, strength] = [guess === label ? '--train' : '--valid', Math.round(15 + (45 * count) / truths)];
      return html`<td style="background: color-mix(in srgb, var(${colour}) ${strength}%, transparent)">${formatCount(count)}</td>`;
    });
    return html`<tr><th scope="row">${label}</th>${cells}<td>${formatPercent(f1)}</td></tr>\n`;
  });
  const heading = perClass.map(({ label }) => html`<th scope="col">${label}</th>`);
  return figure(
    title,
    html`<table class="confusion"><thead><tr><th>Label ↓ Guess →</th>${heading}<th>F1</th></tr></thead><tbody>${rows}</tbody></table>`,
    "Each row counts the utterances of one label, by the model's guess. The diagonal is right, and a deeper shade is a larger share of the row.",
    'wide',
  );
}

function mistakesFigure(title: string, scores: StoredClassification): Html {
  const mistakes = [...pairCounts(scores)]
    .map(([pair, count]) => ({ pair: JSON.parse(pair) as string[], count }))
    .filter(({ pair: [label, guess] }) => label !== guess)
    .sort((a, b) => b.count - a.count);
  const rows = mistakes.slice(0, MISTAKES_LISTED).map(({ pair, count }) => [...pair, formatCount(count)]);
  const caption = rows.length > 0 ? 'The commonest mistakes.' : 'It made no mistake.';
  return figure(title, table(['Label', 'Guess', 'Utterances'], rows, 2), caption, 'wide');
}
