// Scores raw texts with a bundle, without Python. It reads and writes one JSON object a line.
//
//   npm install --ignore-scripts
//   node score.js BUNDLE < posts.jsonl
import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { Tokenizer } from "tokenizers";

process.env.ORT_DISABLE_TELEMETRY = "1";
const { InferenceSession, Tensor } = await import("onnxruntime-node");

const bundle = process.argv[2];
const manifest = JSON.parse(readFileSync(`${bundle}/manifest.json`));
const session = await InferenceSession.create(`${bundle}/${"model.int8.onnx" in manifest.files ? "model.int8.onnx" : "model.onnx"}`);
const formats = Object.values(manifest.inputs.encoders);
const tokenizers = formats.filter((each) => each.modality === "text").map((each) => [each, Tokenizer.fromFile(`${bundle}/${each.tokenizer_file}`)]);
const side = formats.find((each) => each.modality === "image")?.crop;

const int64 = (values, shape) => new Tensor("int64", BigInt64Array.from(values, BigInt), shape);

async function score(text) {
  const inputs = { text_mask: int64([1], [1]), image_mask: int64([0], [1]) };
  if (side) inputs.pixel_values = new Tensor(new Float32Array(3 * side * side), [1, 3, side, side]);
  for (const [format, tokenizer] of tokenizers) {
    const encoding = await tokenizer.encode(text);
    if (!encoding.getSpecialTokensMask().includes(0)) return { p_fake: null, verdict: "review" };
    const shape = [1, encoding.getLength()];
    inputs[format.ids_name] = int64(encoding.getIds(), shape);
    if (format.mask_name) inputs[format.mask_name] = int64(encoding.getAttentionMask(), shape);
  }
  const outputs = await session.run(Object.fromEntries(session.inputNames.map((name) => [name, inputs[name]])));
  const [p_fake, familiar] = [outputs.p_fake.data[0], outputs.familiar.data[0]];
  const { fake_from, real_below } = manifest.thresholds.text;
  const verdict = p_fake >= (fake_from ?? Infinity) ? "fake" : p_fake < (real_below ?? 0) ? "real" : "review";
  return { p_fake, verdict: familiar ? verdict : "review" };
}

for await (const line of createInterface({ input: process.stdin })) {
  const { id, text } = JSON.parse(line);
  console.log(JSON.stringify({ id, ...(await score(text ?? "")) }));
}
