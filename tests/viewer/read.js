// Prints, as JSON, what dcmjs finds in a Structured Report: its annotations and each group's numbers.
const fs = require("fs");
const { adapters, data } = require("dcmjs");

const listed = (items) => [items ?? []].flat();
const meaning = (item) => item.ConceptNameCodeSequence.CodeMeaning;

const file = data.DicomMessage.readFile(new Uint8Array(fs.readFileSync(process.argv[2])).buffer);
const report = data.DicomMetaDictionary.naturalizeDataset(file.dict);

console.log = () => {}; // the adapter prints all that it finds
const tools = adapters.Cornerstone3D.MeasurementReport.generateToolState(
  report,
  new Proxy({}, { get: (_, uid) => uid }),
  (_, pixel) => [...pixel, 0],
  { get: () => ({}) },
);
const annotations = Object.values(tools).flat().map(({ annotation }) => ({
  tool: annotation.metadata.toolName,
  image: annotation.metadata.referencedImageId,
  points: annotation.data.polyline.map((point) => point.slice(0, 2)),
  closed: !annotation.data.isOpenContour,
}));

const measurements = report.ContentSequence.find((x) => meaning(x) === "Imaging Measurements");
const groups = listed(measurements.ContentSequence).map((group) =>
  listed(group.ContentSequence)
    .filter((item) => item.ValueType === "NUM")
    .map((item) => [meaning(item), Number(item.MeasuredValueSequence.NumericValue)]),
);
process.stdout.write(JSON.stringify({ annotations, groups }));
