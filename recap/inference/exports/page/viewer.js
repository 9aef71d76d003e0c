// <film-viewer> shows its <figure>s side by side, each with an <img> and a caption that starts with its name in <b>.
// They share one zoom, pan and window. A figure with `data-alone` is enlarged by itself, and is the one that gives way
// if there are three. A `compact` viewer is a row of plain pictures until a click enlarges them.

customElements.define(
  "film-viewer",
  class extends HTMLElement {
    static STEP = 1.5;
    static MOST_ZOOM = 16;
    static CLICK_PIXELS = 5;
    static TOOLS = `
      <button data-zoom="in" aria-label="Zoom in">+</button><button data-zoom="out" aria-label="Zoom out">−</button>
      <label>Level <input name="level" type="range" min="5" max="95" value="50" autocomplete="off"></label>
      <label>Width <input name="width" type="range" min="5" max="150" value="100" autocomplete="off"></label>
      <button data-reset>Reset view</button><button data-enlarge>Enlarge</button>`;

    #figures = [...this.querySelectorAll("figure")];
    #films = this.#make("div", "films");
    #tools = this.#make("div", "tools");
    #dialog = this.#make("dialog");
    #toggles = new Map();
    #pointers = new Map();
    #zoom = 1;
    #pan = [0, 0]; // In shares of a frame.
    #dragged = 0;
    #opener = null;

    connectedCallback() {
      this.#tools.innerHTML = this.constructor.TOOLS;
      this.#tools.prepend(...this.#figures.map((figure) => this.#addFigure(figure)));
      this.#films.append(...this.#figures);
      this.#dialog.ariaLabel = "Enlarged radiographs";
      this.replaceChildren(this.#films, this.#tools, this.#dialog);
      this.#tools.addEventListener("input", () => this.#draw());
      this.#tools.addEventListener("click", ({ target: { dataset } }) => {
        if (dataset.zoom) this.#zoomBy(this.constructor.STEP ** (dataset.zoom === "in" ? 1 : -1));
        if ("reset" in dataset) this.#resetView();
        if ("enlarge" in dataset) this.#dialog.open ? this.#dialog.close() : this.#enlarge();
      });
      this.#dialog.addEventListener("close", () => this.#shrink());
      this.reset();
    }

    // For other pictures.
    reset() {
      const hasRoom = this.hasAttribute("compact") || this.#figures.filter((figure) => !figure.hidden).length < 3;
      this.#select((figure) => hasRoom || !("alone" in figure.dataset));
      this.#resetView();
    }

    #make(tag, className = "") {
      return Object.assign(document.createElement(tag), { className });
    }

    // Returns the button that shows and hides it.
    #addFigure(figure) {
      const [picture, frame, toggle] = [figure.querySelector("img"), this.#make("div", "frame"), this.#make("button")];
      toggle.textContent = figure.querySelector("b").textContent;
      toggle.addEventListener("click", () => {
        const wanted = (each) => each.classList.contains("selected") !== (each === figure);
        if (this.#figures.some((each) => !each.hidden && wanted(each))) this.#select(wanted);
      });
      this.#toggles.set(figure, toggle);
      if (!picture) return toggle;
      picture.replaceWith(frame);
      picture.draggable = false;
      frame.append(picture);
      Object.assign(frame, { tabIndex: 0, role: "group", ariaLabel: `${picture.alt}. Enter enlarges; plus, minus and arrows move` });
      frame.addEventListener("keydown", (event) => this.#onKey(event, figure));
      frame.addEventListener("wheel", (event) => this.#onWheel(event, frame), { passive: false });
      frame.addEventListener("pointerdown", (event) => {
        if (!this.#pointers.size) this.#dragged = 0;
        this.#pointers.set(event.pointerId, event);
        frame.setPointerCapture(event.pointerId);
      });
      frame.addEventListener("pointermove", (event) => this.#onMove(event, frame));
      frame.addEventListener("lostpointercapture", (event) => this.#pointers.delete(event.pointerId));
      frame.addEventListener("click", () => this.#dragged < this.constructor.CLICK_PIXELS && this.#enlarge(figure));
      return toggle;
    }

    #select(isWanted) {
      const wanted = this.#figures.filter(isWanted);
      const several = this.#figures.filter((figure) => !figure.hidden).length > 1;
      for (const [figure, toggle] of this.#toggles) {
        toggle.ariaPressed = String(figure.classList.toggle("selected", wanted.includes(figure)));
        toggle.hidden = figure.hidden || !several;
      }
    }

    #enlarge(clicked) {
      if (this.#dialog.open) return;
      const before = this.#figures.filter((figure) => figure.classList.contains("selected"));
      this.#opener = { before, focused: document.activeElement };
      if (clicked) this.#select((figure) => before.includes(figure) && ("alone" in figure.dataset) === ("alone" in clicked.dataset));
      this.style.height = `${this.offsetHeight}px`; // The page behind keeps its place.
      this.#dialog.append(this.#films, this.#tools);
      this.#tools.querySelector("[data-enlarge]").textContent = "Close";
      this.#dialog.showModal();
    }

    #shrink() {
      this.prepend(this.#films, this.#tools);
      this.#tools.querySelector("[data-enlarge]").textContent = "Enlarge";
      this.style.height = "";
      this.#select((figure) => this.#opener.before.includes(figure));
      if (this.hasAttribute("compact")) this.#resetView();
      this.#opener.focused.focus({ preventScroll: true });
    }

    get #isActive() {
      return this.#dialog.open || !this.hasAttribute("compact");
    }

    #onKey(event, figure) {
      const zoom = { "+": 1, "=": 1, "-": -1 }[event.key];
      const move = this.#zoom > 1 && { ArrowLeft: [1, 0], ArrowRight: [-1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] }[event.key];
      if (event.ctrlKey || event.metaKey || event.altKey) return;
      if (event.key === "Enter") this.#enlarge(figure);
      else if (zoom && this.#isActive) this.#zoomBy(this.constructor.STEP ** zoom);
      else if (move) this.#panBy(move.map((direction) => direction / 10));
      else return;
      event.preventDefault();
    }

    // Within a page, the wheel alone scrolls. With Ctrl, which is also a touchpad's pinch, it zooms.
    #onWheel(event, frame) {
      if (!this.#dialog.open && !(event.ctrlKey && this.#isActive)) return;
      event.preventDefault();
      this.#zoomBy(Math.exp(-Math.max(-50, Math.min(50, event.deltaY)) / 200), this.#placeIn(frame, event));
    }

    #onMove(event, frame) {
      const last = this.#pointers.get(event.pointerId);
      if (!last) return;
      const other = [...this.#pointers.values()].find((pointer) => pointer !== last);
      const [across, down] = [event.clientX - last.clientX, event.clientY - last.clientY];
      const apart = (one) => Math.hypot(one.clientX - other.clientX, one.clientY - other.clientY) || 1;
      this.#pointers.set(event.pointerId, event);
      this.#dragged += Math.hypot(across, down);
      if (!other) this.#panBy([across / frame.clientWidth, down / frame.clientHeight]);
      else if (this.#isActive) this.#zoomBy(apart(event) / apart(last), this.#placeIn(frame, other));
    }

    // From the frame's centre.
    #placeIn(frame, { clientX, clientY }) {
      const { left, top, width, height } = frame.getBoundingClientRect();
      return [(clientX - left) / width - 0.5, (clientY - top) / height - 0.5];
    }

    #zoomBy(factor, fixed = [0, 0]) {
      const zoom = Math.max(1, Math.min(this.constructor.MOST_ZOOM, this.#zoom * factor));
      this.#pan = this.#pan.map((share, axis) => fixed[axis] + ((share - fixed[axis]) * zoom) / this.#zoom);
      this.#zoom = zoom;
      this.#panBy([0, 0]);
    }

    #panBy(shift) {
      const most = (this.#zoom - 1) / 2;
      this.#pan = this.#pan.map((share, axis) => Math.max(-most, Math.min(most, share + shift[axis])));
      this.#draw();
    }

    #resetView() {
      for (const slider of this.#tools.querySelectorAll("input")) slider.value = slider.defaultValue;
      this.#zoomBy(0);
    }

    #draw() {
      const [level, width] = [...this.#tools.querySelectorAll("input")].map((slider) => slider.value / 100);
      // Both are (grey - level) / width + 1/2. Each filter clips, so the order depends on where the line meets black.
      const lift = 1 + (1 - 2 * level) / width;
      const filter =
        width <= 2 * level
          ? `brightness(${0.5 / level}) contrast(${(2 * level) / width})`
          : `contrast(${1 / (width * lift)}) brightness(${lift})`;
      const [across, down] = this.#pan.map((share) => `${100 * share}%`);
      for (const picture of this.#films.querySelectorAll("img")) {
        Object.assign(picture.style, { filter, transform: `translate(${across}, ${down}) scale(${this.#zoom})` });
      }
      this.#films.classList.toggle("zoomed", this.#zoom > 1);
    }
  },
);
