"""Reading what the viewer produced, as a person would."""

import base64
import html
import json
import re
import xml.etree.ElementTree as ET
import zlib

SVG = "{http://www.w3.org/2000/svg}"


def cards(svg):
    """Each card's attributes, and its texts by their class, in the order drawn."""
    found = []
    for group in ET.fromstring(svg).iter(f"{SVG}g"):
        if group.get("class") == "adept-node":
            card = {key.removeprefix("data-"): value for key, value in group.attrib.items()}
            texts = list(group.iter(f"{SVG}text"))
            card |= {f"{t.get('class', '').removeprefix('adept-')}_text": t.text for t in texts}
            found.append(card | {"text": " ".join(t.text or "" for t in texts)})
    return found


def card(svg, name):
    return [each for each in cards(svg) if each["name"] == name][-1]


def all_text(svg):
    return " ".join(text.text or "" for text in ET.fromstring(svg).iter(f"{SVG}text"))


def plain(markup):
    """A formula reads as it does to a screen reader."""
    markup = re.sub(
        r'<span role="math" aria-label="([^"]*)">.*?</span>', r" \1 ", markup, flags=re.S
    )
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", markup)).split())


def number(text):
    return float(text.replace("−", "-"))


def scene(view):
    return json.loads(view._scene)


def unpacked(page):
    """The data in the text of an HTML file, as lines of JSON."""
    packed = re.search(r'id="adept-data"[^>]*>([^<]*)<', page)[1]
    return zlib.decompress(base64.b64decode(packed)).decode()


def request(view, **message):
    """What the widget replies to the browser."""
    replies = []
    view.send = lambda content, buffers=None: replies.append(content | {"buffers": buffers})
    view._handle_custom_msg({"id": "1", "request": message}, [])
    del view.send
    return replies[0]


def ask(view, question):
    reply = request(view, kind="ask", question=question)
    assert "error" not in reply, reply["error"]
    return reply["answers"][question]


def step_text(view, step):
    return plain(ask(view, f"backward:{step}")["html"])


def value_number(view, name):
    return [each["value"] for each in scene(view)["cards"] if each["name"] == name][-1]


def names(view):
    return [each["name"] for each in scene(view)["cards"]]
