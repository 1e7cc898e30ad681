const ICON = `<svg viewBox="0 0 20 20" aria-hidden="true"><path d="M2 7V2h5M13 2h5v5M18 13v5h-5M7 18H2v-5"/></svg>`;

// Browsers fix the size of the element that they show, so that is the panel's parent, and the panel is scaled.
async function present(panel, button) {
  const stage = panel.parentElement;
  const ended = new AbortController(), { signal } = ended;
  let tallest = 0;
  const fit = new ResizeObserver(() => {
    // By the tallest picture so far, so that a slider stays under the pointer that drags it.
    tallest = Math.max(tallest, panel.offsetHeight);
    panel.style.scale = Math.min(stage.clientWidth / panel.offsetWidth, stage.clientHeight / tallest);
  });
  await stage.requestFullscreen();
  stage.classList.add("gv-stage");
  panel.classList.add("gv-presented");
  button.setAttribute("aria-pressed", "true");
  fit.observe(stage);
  fit.observe(panel);

  // Keys must not reach the hidden notebook, where they run and delete cells.
  stage.tabIndex = -1;
  stage.addEventListener("keydown", (event) => {
    event.stopPropagation();
    if (event.key === "Escape") document.exitFullscreen();
  }, { signal });
  document.addEventListener("fullscreenchange", () => {
    if (document.fullscreenElement === stage) return;
    ended.abort();
    fit.disconnect();
    stage.removeAttribute("tabindex");
    stage.classList.remove("gv-stage");
    panel.classList.remove("gv-presented");
    panel.style.scale = "";
    button.setAttribute("aria-pressed", "false");
    button.focus();
  }, { signal });
}

function fullScreenButton() {
  const button = document.createElement("button");
  Object.assign(button, { className: "gv-full-screen", title: "Full screen", innerHTML: ICON });
  button.hidden = !document.fullscreenEnabled;
  button.setAttribute("aria-pressed", "false");
  button.addEventListener("click", () => {
    if (document.fullscreenElement) document.exitFullscreen();
    else present(button.closest(".gv-panel"), button);
  });
  // JupyterLab takes Enter to mean "edit this cell".
  button.addEventListener("keydown", (event) => event.key === "Enter" && event.stopPropagation());
  return button;
}
