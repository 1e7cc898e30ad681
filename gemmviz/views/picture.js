// Python draws; markup.py has escaped every string that is not its own.
export default {
  render({ model, el }) {
    const show = () => {
      el.innerHTML = model.get("markup");
    };
    el.classList.add("gv-picture");
    show();
    model.on("change:markup", show);
    return () => model.off("change:markup", show);
  },
};
