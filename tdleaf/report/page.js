"use strict";
// The selector after the pawn keeps phones from drawing it as an emoji.
const GLYPHS = { k: "♚", q: "♛", r: "♜", b: "♝", n: "♞", p: "♟\uFE0E" };
const REFRESH_MILLISECONDS = 30000;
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

function setUpMaps(section) {
  const stages = JSON.parse(section.dataset.stages);
  const slider = section.querySelector("input");
  slider.value = slider.max = stages.length - 1;
  slider.oninput = () => {
    const stage = stages[slider.value];
    section.querySelector("output").textContent = `update ${stage.update.toLocaleString("en")}`;
    section.querySelectorAll(".board").forEach((board, piece) => fillBoard(board, (square, index) => {
      const worth = stage.maps[piece][index ^ 56];
      const strength = Math.min(Math.abs(worth) / FULL_COLOUR_CENTIPAWNS, 1);
      square.style.background = worth === null ? "#eee" : `rgba(${worth > 0 ? "42,111,176" : "217,115,13"},${strength})`;
      square.title = `${"abcdefgh"[index % 8]}${8 - (index >> 3)} ${worth ?? ""}`;
    }));
  };
  slider.oninput();
}

function setUpGame(section) {
  const frames = JSON.parse(section.dataset.frames);
  const slider = section.querySelector("input");
  slider.max = frames.length - 1;
  section.querySelector(frames[0].squares ? "pre" : ".board").remove();
  slider.oninput = () => {
    const frame = frames[slider.value];
    const side = frame.squares ? "White" : "the first player";
    section.querySelector("output").textContent = `${frame.caption}: value ${frame.value.toFixed(2)} for ${side}`;
    if (!frame.squares) {
      section.querySelector("pre").textContent = frame.text;
      return;
    }
    fillBoard(section.querySelector(".board"), (square, index) => {
      const letter = frame.squares[index];
      square.textContent = GLYPHS[letter.toLowerCase()] ?? "";
      square.classList.toggle("white", letter !== letter.toLowerCase());
      square.classList.toggle("dark", (index + (index >> 3)) % 2 === 1);
      square.classList.toggle("last", frame.last.includes(index));
    });
  };
  const step = (moves) => {
    slider.value = Number(slider.value) + moves;
    slider.oninput();
  };
  section.querySelector(".back").onclick = () => step(-1);
  section.querySelector(".next").onclick = () => step(1);
  section.onkeydown = (event) => {
    if (event.target !== slider) step({ ArrowLeft: -1, ArrowRight: 1 }[event.key] ?? 0);
  };
  slider.oninput();
}

document.querySelectorAll(".maps").forEach(setUpMaps);
document.querySelectorAll(".game").forEach(setUpGame);

// The report of a live run is rewritten on disk. The page reloads itself, but not while the reader is using it.
if ("live" in document.body.dataset) {
  let timer;
  const postpone = () => {
    clearTimeout(timer);
    timer = setTimeout(() => location.reload(), REFRESH_MILLISECONDS);
  };
  for (const name of ["click", "input", "keydown"]) document.addEventListener(name, postpone);
  postpone();
}
