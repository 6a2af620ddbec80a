"use strict";
// The sample game and the square maps. Each is a widget: it keeps the reader's place when its data changes.
// The selector after the pawn keeps phones from drawing it as an emoji.
const GLYPHS = { k: "♚", q: "♛", r: "♜", b: "♝", n: "♞", p: "♟\uFE0E" };
const FULL_COLOUR_CENTIPAWNS = 80;

function fillBoard(board, draw) {
  board.replaceChildren(...Array.from({ length: 64 }, (_, index) => {
    const square = document.createElement("div");
    draw(square, index);
    if (index % 8 === 0) square.dataset.rank = 8 - (index >> 3);
    if (index >= 56) square.dataset.file = "abcdefgh"[index % 8];
    return square;
  }));
}

// Each of these sets a widget up, and returns the function that gives it new data.
function mapsWidget(section) {
  const slider = section.querySelector("input");
  let stages = [];
  slider.oninput = () => {
    const stage = stages[slider.value];
    section.querySelector("output").textContent = stage.when;
    section.querySelectorAll(".board").forEach((board, piece) => fillBoard(board, (square, index) => {
      const worth = stage.maps[piece][index ^ 56];
      const strength = Math.min(Math.abs(worth) / FULL_COLOUR_CENTIPAWNS, 1);
      square.style.background = worth === null ? "var(--line)" : `rgb(var(${worth > 0 ? "--good" : "--bad"}) / ${strength})`;
      square.title = `${"abcdefgh"[index % 8]}${8 - (index >> 3)} ${worth ?? ""}`;
    }));
  };
  return (newStages) => {
    const chosen = slider.value < stages.length - 1 ? stages[slider.value] : null;
    const others = newStages.filter((stage) => stage.update !== chosen?.update);
    stages = [...others, ...(chosen ? [chosen] : [])].sort((one, other) => one.update - other.update);
    slider.max = stages.length - 1;
    slider.value = chosen ? stages.indexOf(chosen) : slider.max;
    slider.oninput();
  };
}

function drawPosition(section, frame) {
  const [board, text] = [section.querySelector(".board"), section.querySelector("pre")];
  const side = frame.squares ? "White" : "the first player";
  section.querySelector("output").textContent = `${frame.caption}: value ${frame.value.toFixed(2)} for ${side}`;
  section.querySelector(".bar div").style.width = `${50 + 50 * frame.value}%`;
  board.hidden = !frame.squares;
  text.textContent = frame.text ?? "";
  if (board.hidden) return;
  fillBoard(board, (square, index) => {
    const letter = frame.squares[index];
    square.textContent = GLYPHS[letter.toLowerCase()] ?? "";
    square.classList.toggle("white", letter !== letter.toLowerCase());
    square.classList.toggle("dark", (index + (index >> 3)) % 2 === 1);
    square.classList.toggle("last", frame.last.includes(index));
  });
}

function gameWidget(section) {
  const [slider, list, offer] = ["input", ".moves", ".newer"].map((selector) => section.querySelector(selector));
  let shown;
  let newest;
  let isInUse = false;
  const draw = () => {
    drawPosition(section, shown.frames[slider.value]);
    [...list.children].forEach((item, index) => item.classList.toggle("current", index === Number(slider.value)));
    list.scrollTop = list.children[slider.value].offsetTop - list.clientHeight / 2;
  };
  const goTo = (move) => {
    isInUse = true;
    slider.value = move;
    draw();
  };
  const showNewest = () => {
    shown = newest;
    offer.hidden = true;
    section.querySelector(".when").textContent = shown.when;
    list.replaceChildren(...shown.frames.map((frame, index) =>
      Object.assign(document.createElement("li"), { textContent: frame.caption, onclick: () => goTo(index) })));
    slider.max = shown.frames.length - 1;
    slider.value = 0;
    draw();
  };
  offer.onclick = showNewest;
  slider.oninput = () => goTo(slider.value);
  section.querySelector(".back").onclick = () => goTo(Number(slider.value) - 1);
  section.querySelector(".next").onclick = () => goTo(Number(slider.value) + 1);
  section.onkeydown = (event) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (step && event.target !== slider) goTo(Number(slider.value) + step);
  };
  return (game) => {
    newest = game;
    if (!isInUse) return showNewest();
    offer.hidden = game.update === shown.update;
    if (offer.hidden) section.querySelector(".when").textContent = game.when;
    draw();
  };
}

function drawWidgets() {
  for (const section of document.querySelectorAll("[data-widget]")) {
    section.give ??= (section.matches(".game") ? gameWidget : mapsWidget)(section);
    section.give(JSON.parse(section.dataset.widget));
  }
}
