// Calls to the server. The tab keeps a copy of each upload in memory, and sends it again if the server has lost it.

const GONE = 410;
const PROXY_WITHOUT_SERVER = [502, 503, 504];
const MAX_MEGABYTES = Number(document.body.dataset.maxMegabytes);

export class Unreachable extends Error {}
export class FilesLost extends Error {}

const copies = new Map();

export const pictureAddress = (key) => `page/files/${key}/picture`;

// Returns the whole body, so that a connection which drops halfway counts as none.
async function call(path, options) {
  let answer, body;
  try {
    answer = await fetch(`page/${path}`, options);
    body = await answer.blob();
  } catch {
    throw new Unreachable("The server does not answer.");
  }
  if (answer.ok) return { body, headers: answer.headers };
  if (PROXY_WITHOUT_SERVER.includes(answer.status)) throw new Unreachable("The server does not answer.");
  const message = body.type === "application/json" ? (await json({ body })).error : `The server failed (${answer.status}).`;
  throw new (answer.status === GONE ? FilesLost : Error)(message);
}

export const json = async ({ body }) => JSON.parse(await body.text());

const post = (path, content) =>
  call(path, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(content) });

// Returns the server's description of the file.
export async function upload(role, file) {
  if (file.size > MAX_MEGABYTES * 2 ** 20) throw new Error(`${file.name} is larger than the limit, ${MAX_MEGABYTES} MB.`);
  const copy = new File([await file.arrayBuffer()], file.name); // The original may be moved or changed.
  const body = new FormData();
  body.append(role, copy);
  const description = await json(await call("files", { method: "POST", body }));
  copies.set(description.key, copy);
  return description;
}

// An example's file, or an upload from before the page was reloaded.
export async function copyOf({ key, name }) {
  if (!copies.has(key)) copies.set(key, new File([(await call(`files/${key}`)).body], name));
  return copies.get(key);
}

export function forget(keys) {
  keys.forEach((key) => copies.delete(key));
  if (keys.length) post("forget", keys).catch(() => {}); // They also expire by themselves.
}

// `files` are descriptions by role.
export async function uploadAgain(files) {
  const lost = [];
  for (const [role, file] of Object.entries(files)) {
    try {
      await upload(role, await copyOf(file));
    } catch (error) {
      if (!(error instanceof FilesLost)) throw error;
      lost.push(file.name);
    }
  }
  if (lost.length) throw new Error(`The server no longer holds ${lost.join(", ")}. Choose the same again: your work stays.`);
}

export async function ask(path, content, files) {
  try {
    return await post(path, content);
  } catch (error) {
    if (!(error instanceof FilesLost)) throw error;
    await uploadAgain(files);
    return post(path, content);
  }
}
