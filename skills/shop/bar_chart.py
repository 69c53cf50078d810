"""A bar chart as a PNG, with the standard library alone. A real skill would list matplotlib in requirements.txt."""

import struct
import zlib

WIDTH, MARGIN, ROW, DOT = 720, 28, 48, 3
INK, BAR = 1, 2
PALETTE = bytes.fromhex("ffffff 27303f 4f6bed")
# Each character is three dots wide and five high, and each digit here is one of its rows.
FONT = {
    "A": "25755", "B": "65656", "C": "34443", "D": "65556", "E": "74647", "F": "74644", "G": "34553", "H": "55755",
    "I": "72227", "J": "11152", "K": "55655", "L": "44447", "M": "57755", "N": "65555", "O": "25552", "P": "65644",
    "Q": "25573", "R": "65655", "S": "34216", "T": "72222", "U": "55557", "V": "55552", "W": "55775", "X": "55255",
    "Y": "55222", "Z": "71247", "0": "75557", "1": "26227", "2": "71747", "3": "71317", "4": "55711", "5": "74717",
    "6": "74757", "7": "71111", "8": "75757", "9": "75717", ".": "00002", ",": "00024", "-": "00700",
}  # fmt: skip
LETTER = 4 * DOT


def bar_chart(title: str, values: dict[str, float]) -> bytes:
    rows = [bytearray(WIDTH) for _ in range(2 * MARGIN + ROW * len(values) + 32)]
    left = MARGIN + LETTER * (max(map(len, values)) + 1)
    scale = (WIDTH - left - MARGIN - 8 * LETTER) / (max(values.values()) or 1)
    write(rows, MARGIN, MARGIN, title)
    for place, (label, value) in enumerate(values.items()):
        top, length = MARGIN + ROW * (place + 1), round(value * scale)
        write(rows, MARGIN, top + 8, label)
        fill(rows, left, top, length, 32, BAR)
        write(rows, left + length + LETTER, top + 8, f"{value:.2f}")
    return png(rows)


def fill(rows: list[bytearray], x: int, y: int, width: int, height: int, colour: int) -> None:
    for row in rows[y : y + height]:
        row[x : x + width] = bytes([colour]) * width


def write(rows: list[bytearray], x: int, y: int, text: str) -> None:
    for place, character in enumerate(text.upper()):
        for line, digit in enumerate(FONT.get(character, "")):
            for column, dot in enumerate(f"{int(digit):03b}"):
                if dot == "1":
                    fill(rows, x + place * LETTER + column * DOT, y + line * DOT, DOT, DOT, INK)


def png(rows: list[bytearray]) -> bytes:
    chunks = {
        b"IHDR": struct.pack(">IIBBBBB", WIDTH, len(rows), 8, 3, 0, 0, 0),
        b"PLTE": PALETTE,
        b"IDAT": zlib.compress(b"".join(b"\0" + row for row in rows)),
        b"IEND": b"",
    }
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        for kind, data in chunks.items()
    )
