panel => {
  const TALLEST = 560, SMALLEST_TEXT = 15, SLACK = 1.5;
  const faults = [], frame = panel.getBoundingClientRect();
  const visible = element => element.checkVisibility({visibilityProperty: true, opacityProperty: true});
  const quoted = words => JSON.stringify(words.trim().slice(0, 40));

  if (frame.height > TALLEST) faults.push(`too tall: ${Math.ceil(frame.height)} px`);
  const room = panel.closest(".jp-OutputArea-output") ?? panel.parentElement;
  for (const element of [room, panel, ...panel.querySelectorAll(".gv-controls, .gv-picture")]) {
    const excess = element.scrollWidth - element.clientWidth;
    if (excess > SLACK) faults.push(`overflows sideways by ${excess} px: ${element.className}`);
  }

  // Each line of text, with the box that its letters fill: a font's own box is a third taller.
  const lines = [], walker = document.createTreeWalker(panel, NodeFilter.SHOW_TEXT);
  while (walker.nextNode()) {
    const node = walker.currentNode, parent = node.parentElement, range = new Range();
    if (!node.data.trim() || parent.closest("title, option, style") || !visible(parent)) continue;
    const matrix = parent.getScreenCTM?.(), scale = matrix ? Math.hypot(matrix.a, matrix.b) : 1;
    const size = parseFloat(getComputedStyle(parent).fontSize) * scale;
    if (size < SMALLEST_TEXT - 0.05) faults.push(`small text, ${size.toFixed(1)} px: ${quoted(node.data)}`);
    range.selectNodeContents(node);
    const upright = matrix && Math.abs(matrix.b) > Math.abs(matrix.a);
    for (const {left, right, top, bottom, width, height} of range.getClientRects()) {
      const [dx, dy] = upright ? [(width - 0.8 * size) / 2, 0] : [0, (height - 0.8 * size) / 2];
      if (width) lines.push({node, left: left + dx, right: right - dx, top: top + dy, bottom: bottom - dy});
    }
  }
  for (const field of panel.querySelectorAll("select, input:not([type=checkbox], [type=radio])")) {
    const size = parseFloat(getComputedStyle(field).fontSize);
    if (visible(field) && size < SMALLEST_TEXT) faults.push(`small text, ${size} px: ${quoted(field.value)}`);
  }

  const beyond = (line, box) =>
    Math.max(box.left - line.left, line.right - box.right, box.top - line.top, line.bottom - box.bottom);
  const shared = (a, b) => Math.min(
    Math.min(a.right, b.right) - Math.max(a.left, b.left),
    Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top),
  );
  lines.forEach((line, place) => {
    for (let box = line.node.parentElement; panel.contains(box); box = box.parentElement) {
      const clips = box === panel || getComputedStyle(box).overflow !== "visible";
      if (clips && beyond(line, box.getBoundingClientRect()) > SLACK) {
        faults.push(`clipped text: ${quoted(line.node.data)}`);
      }
    }
    for (const other of lines.slice(0, place)) {
      if (other.node !== line.node && shared(line, other) > SLACK) {
        faults.push(`overlapping text: ${quoted(other.node.data)} and ${quoted(line.node.data)}`);
      }
    }
  });
  return [...new Set(faults)];
}
