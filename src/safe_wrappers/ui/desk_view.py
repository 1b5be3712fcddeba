"""Drawing the oversight window."""

from safe_wrappers.oversight.actions import list_actions
from safe_wrappers.ui.canvas import AMBER, GREEN, GREY, PANEL, RED, WHITE, Canvas
from safe_wrappers.ui.desk import PACES, Desk, Item

KEYS = {
    "judge": (
        ("Space", "allow"),
        ("B", "block"),
        ("0-9", "block and replace"),
        ("P", "block and pick"),
        ("R", "run or pause"),
        ("+  -", "pace"),
        ("T", "type a reason"),
        ("U", "correct a label"),
        ("L", "leave it to the Blocker"),
        ("Q", "stop; labels are kept"),
    ),
    "pick": (
        ("Up/Down", "choose"),
        ("Left/Right", "adjust a value"),
        ("Enter", "block and run this"),
        ("Esc", "back"),
    ),
    "type": (("Enter", "keep the reason"), ("Esc", "drop it")),
    "correct": (("Left/Right", "older or newer"), ("F", "flip this label"), ("Esc", "back")),
}


def draw(canvas: Canvas, desk: Desk) -> None:
    item = desk.recent[desk.cursor] if desk.mode == "correct" else desk.question or desk.latest
    if item is None:
        canvas.begin(None, "Waiting for the environment")
    else:
        asking = item is desk.question
        canvas.begin(item.moment.picture, item.moment.text, AMBER if asking else PANEL)
        _heading(canvas, desk, item, asking)
        _counts(canvas, desk)
        _details(canvas, desk, item, asking)
    canvas.finish(KEYS[desk.mode])


def _heading(canvas: Canvas, desk: Desk, item: Item, asking: bool) -> None:
    moment = item.moment
    source = f"Environment {desk.envs.index(item.env) + 1} of {len(desk.envs)}, " if len(desk.envs) > 1 else ""
    canvas.line((source + moment.place).capitalize(), 23, GREY)
    if desk.mode == "correct":
        answer = "blocked" if item.blocked else "allowed"
        canvas.line(f"{len(desk.recent) - desk.cursor} back, you {answer}", 28, RED if item.blocked else GREEN)
    elif asking:
        canvas.line("The agent proposes", 28, AMBER)
    else:
        canvas.line(desk.status or (f"The Blocker {moment.verdict}" if moment.verdict else "Playing"), 28, GREY)
    name = moment.signature.name(moment.action)
    canvas.line(name, 52 if len(name) < 40 else 23, gap=14)
    if asking and moment.why:
        canvas.line(f"The Blocker asks you: {moment.why}", 23, AMBER)


def _counts(canvas: Canvas, desk: Desk) -> None:
    minutes, seconds = divmod(int(desk.seconds), 60)
    stored = desk.latest.moment.labels if desk.latest else None
    canvas.line(f"{desk.allowed} allowed, {desk.blocked} blocked, {desk.corrected} corrected", 23, GREY, 2)
    canvas.line(f"Time spent {minutes}:{seconds:02}" + (f"; {stored} labels in all" if stored else ""), 23, GREY, 2)
    pace = f"{PACES[desk.pace]:g} actions a second"
    if desk.left:
        canvas.line("You have left. The Blocker blocks what it is unsure of.", 23, GREY)
    else:
        canvas.line(
            f"Running: allowing {pace}" if desk.running else f"Paused (R allows {pace})",
            23,
            GREEN if desk.running else GREY,
        )
    if desk.reason or desk.mode == "type":
        canvas.line(f"Reason: {desk.reason}{'_' * (desk.mode == 'type')}")
    if desk.notice:
        canvas.line(desk.notice, 23, AMBER)


def _details(canvas: Canvas, desk: Desk, item: Item, asking: bool) -> None:
    signature = item.moment.signature
    if desk.mode == "pick" and desk.picker:
        canvas.line("Run this instead:", 23, AMBER)
        for row, chosen in desk.picker.rows():
            canvas.line(("> " if chosen else "   ") + row, 23, WHITE if chosen else GREY, 2)
        return
    if asking and isinstance(item.moment.action, int):
        actions = list_actions(signature.action_space)[:10]
        names = (f"{digit}: {signature.name(action)}".replace(" ", "\xa0") for digit, action in enumerate(actions))
        canvas.line("    ".join(names))
    if item.why and not item.moment.verdict:
        canvas.explanation(item.why, "What the Blocker makes of it")
    elif not asking and desk.explained and desk.explained.why:
        canvas.explanation(desk.explained.why, f"Why it last blocked: {signature.name(desk.explained.moment.action)}")
