from tests.support.pages import PAGES, ROOT

for name, make in PAGES.items():
    (ROOT / name).write_text(make(), encoding="utf-8")
    print(f"wrote {name}")
