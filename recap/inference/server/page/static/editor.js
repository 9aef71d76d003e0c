// The draft's text, with what differs from the model's own marked in a layer behind it.

const FILLERS = ["there", "is", "are", "a", "an", "the", "of", "in", "seen"];
const [text, marks, removed] = ["text", "marks", "removed"].map((id) => document.getElementById(id));

export function element(tag, content, className = "") {
  return Object.assign(document.createElement(tag), { textContent: content, className });
}

export function showText(shown, first) {
  if (text.value !== shown) text.value = shown;
  const [before, after] = [first, shown].map(sentencesOf);
  const [gone, added] = [without(before, after), without(after, before)];
  // A new sentence is marked word by word if it stands for one that is gone, and otherwise whole.
  const pieces = after.flatMap((sentence) => {
    if (!added.includes(sentence)) return [sentence];
    const former = gone.toSorted((one, other) => likeness(other, sentence) - likeness(one, sentence))[0];
    const kept = former && likeness(former, sentence) >= 0.5 ? wordsOf(former) : [];
    const isNew = (word) => word.trim() && !kept.includes(bare(word));
    const words = sentence.split(/(\s+)/);
    if (!kept.length || !words.some(isNew)) return [element("mark", sentence)];
    return words.map((word) => (isNew(word) ? element("mark", word) : word));
  });
  marks.replaceChildren(...pieces, "\n"); // A last empty line has no height without it.
  removed.hidden = !gone.length;
  removed.replaceChildren("Was: ", ...gone.flatMap((sentence) => [element("del", sentence.trim()), " "]));
}

// Joined, they are the text.
const sentencesOf = (report) => report.split(/(?<=[.!?]\s|\n)/);
const bare = (word) => word.toLowerCase().replace(/[.,;:]+$/, "");
const wordsOf = (sentence) => sentence.trim().split(/\s+/).map(bare);

function without(sentences, others) {
  const known = new Set(others.map((sentence) => sentence.trim()));
  return sentences.filter((sentence) => sentence.trim() && !known.has(sentence.trim()));
}

function likeness(one, other) {
  const [first, second] = [one, other].map((sentence) => wordsOf(sentence).filter((word) => !FILLERS.includes(word)));
  return first.filter((word) => second.includes(word)).length / Math.max(first.length, second.length, 1);
}
