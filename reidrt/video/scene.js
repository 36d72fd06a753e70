// Draws the scene on each camera's frame, and lets the reader change it and save it.
"use strict";
const editor = document.getElementById("scene");
const scene = new Map(Object.entries(JSON.parse(editor.dataset.scene)).map(([camera, view]) => [camera, [
  ...["lines", "zones"].flatMap(kind => Object.entries(view[kind]).map(([name, points]) => ({kind, name, points}))),
  ...view.ignore.map(points => ({kind: "ignore", name: "ignored", points})),
]]));

function add(parent, tag, properties) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

for (const card of editor.querySelectorAll("[data-camera]")) {
  if (!scene.has(card.dataset.camera)) scene.set(card.dataset.camera, []);
  const shapes = scene.get(card.dataset.camera);
  const [svg, list, hint, name, finish] = ["svg", "ul", "output", "input", ".finish"].map(s => card.querySelector(s));
  let draft = null;

  function mark(tag, attributes) {
    const element = svg.appendChild(document.createElementNS(svg.namespaceURI, tag));
    for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
    return element;
  }

  function draw() {
    const {width, height} = svg.getBoundingClientRect();
    svg.replaceChildren();
    for (const shape of draft ? [...shapes, draft] : shapes) {
      const points = shape.points.map(([x, y]) => [x * width, y * height]);
      mark("polygon", {points: points.join(" "), class: shape.kind});
      for (const [cx, cy] of points) mark("circle", {cx, cy, r: 4});
      if (shape === draft) continue;
      const [x, y] = [0, 1].map(axis => points.reduce((sum, point) => sum + point[axis], 0) / points.length);
      const label = {x, y};
      if (shape.kind === "lines") {
        const angle = Math.atan2(points[1][1] - points[0][1], points[1][0] - points[0][0]);
        mark("path", {d: "M0 0V28m-7-9l7 9 7-9", transform: `translate(${x} ${y}) rotate(${angle * 180 / Math.PI})`});
        mark("text", {x: x - 40 * Math.sin(angle), y: y + 40 * Math.cos(angle)}).textContent = "in";
        Object.assign(label, {x: x + 40 * Math.sin(angle), y: y - 14 * Math.cos(angle)});
      }
      mark("text", label).textContent = shape.name;
    }
  }

  function update() {
    draw();
    list.replaceChildren();
    for (const shape of shapes) {
      const item = add(list, "li");
      const button = (textContent, change) => add(item, "button", {textContent, onclick: () => (change(), update())});
      add(item, "bdi", {textContent: shape.name});
      if (shape.kind === "lines") button("Swap in and out", () => shape.points.reverse());
      button("Remove", () => shapes.splice(shapes.indexOf(shape), 1));
    }
    finish.hidden = !(draft?.points.length >= 3);
    svg.style.cursor = draft ? "crosshair" : "";
    hint.value = !draft ? "" : draft.kind === "lines" ? "Click its two ends." : "Click its corners, and then Finish.";
  }

  finish.onclick = () => {
    const stem = draft.kind === "ignore" ? "ignored" : name.value.trim() || draft.kind.slice(0, -1);
    draft.name = stem;
    for (let n = 2; shapes.some(shape => shape.name === draft.name); n++) draft.name = `${stem} ${n}`;
    shapes.push(draft);
    draft = null;
    name.value = "";
    update();
  };
  for (const button of card.querySelectorAll("[data-kind]")) {
    button.onclick = () => (draft = {kind: button.dataset.kind, points: []}, update());
  }
  svg.onclick = event => {
    if (!draft) return;
    const box = svg.getBoundingClientRect();
    const point = [(event.clientX - box.x) / box.width, (event.clientY - box.y) / box.height]
      .map(share => share < 0.025 ? 0 : share > 0.975 ? 1 : Math.round(share * 1000) / 1000);
    if (String(point) !== String(draft.points.at(-1))) draft.points.push(point);
    if (draft.kind === "lines" && draft.points.length === 2) finish.onclick();
    else update();
  };
  new ResizeObserver(draw).observe(svg);
  update();
}

document.getElementById("save").onclick = () => {
  const views = [...scene].map(([camera, shapes]) => {
    const of = kind => shapes.filter(shape => shape.kind === kind);
    const named = kind => Object.fromEntries(of(kind).map(shape => [shape.name, shape.points]));
    return [camera, {lines: named("lines"), zones: named("zones"), ignore: of("ignore").map(shape => shape.points)}];
  });
  const file = new Blob([JSON.stringify(Object.fromEntries(views)) + "\n"], {type: "application/json"});
  Object.assign(document.createElement("a"), {href: URL.createObjectURL(file), download: "scene.json"}).click();
};
