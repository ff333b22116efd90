"""Writes small PDFs, each of whose pages is given by its drawing commands."""

LETTER = (612, 792)


def write_pdf(path, pages, size=LETTER, catalog="", trailer="", page_keys="", stream_keys=""):
    """The last four arguments are further keys for those dictionaries."""
    kids = " ".join(f"{3 + 2 * number} 0 R" for number in range(len(pages)))
    objects = [
        f"<< /Type /Catalog /Pages 2 0 R {catalog} >>",
        f"<< /Type /Pages /Kids [{kids}] /Count {len(pages)} >>",
    ]
    font = "<< /Font << /F << /Type /Font /Subtype /Type1 /BaseFont /Helvetica >> >> >>"
    for commands in pages:
        objects += [
            f"<< /Type /Page /Parent 2 0 R /MediaBox [0 0 {size[0]} {size[1]}] "
            f"/Resources {font} /Contents {len(objects) + 2} 0 R {page_keys} >>",
            f"<< /Length {len(commands)} {stream_keys} >>\nstream\n{commands}\nendstream",
        ]
    parts, length, table = ["%PDF-1.4\n"], 9, "0000000000 65535 f \n"
    for number, body in enumerate(objects, 1):
        table += f"{length:010} 00000 n \n"
        parts.append(f"{number} 0 obj\n{body}\nendobj\n")
        length += len(parts[-1])
    count = len(objects) + 1
    parts.append(f"xref\n0 {count}\n{table}trailer\n<< /Size {count} /Root 1 0 R {trailer} >>\n")
    path.write_text("".join(parts) + f"startxref\n{length}\n%%EOF\n")
    return path


def box(colour, left=0, bottom=0, width=LETTER[0] // 2, height=LETTER[1] // 2):
    return f"{' '.join(map(str, colour))} rg {left} {bottom} {width} {height} re f"


def lines(*texts, size=24):
    shown = " ".join(f"({text}) '" for text in texts)
    return f"BT /F {size} Tf {1.5 * size} TL 60 740 Td {shown} ET"


COLOURED_PAGES = [box((1, 0, 0)), box((0, 1, 0), 306), box((0, 0, 1), 0, 396)]
