"""The report of a run, for people. `--json` prints the same facts."""

from typing import Any


def summary_rows(report: dict[str, Any]) -> list[tuple[str, str]]:
    stats = report["stats"]
    rows = [("Capture", f"{report['capture']}, samples a symbol: {report['samples_per_symbol']:.7g}")]
    if report["training"]:
        rows.append(("Training", report["training"]))
    if report["position"] is not None:
        symbol = f"symbol {report['training_offset']:,} of the sequence " if report["training_offset"] else ""
        rows.append(("Found", f"{symbol}at sample {report['position']:.1f}"))
    bursts = f" in {stats['bursts']:,} bursts" if stats["bursts"] > 1 else ""
    rows.append(
        ("Symbols", f"{report['symbols']:,}{bursts}: {report['trained']:,} trained, {report['locked']:,} locked")
    )
    rows += [("Lock", stats["status"]), ("Model", stats["model"])]
    measures = {
        "snr_db": "SNR {:.1f} dB",
        "carrier_offset": "carrier offset {:.2e} cycles a symbol",
        "clock_error_ppm": "clock error {:z.0f} ppm",
    }
    if link := [form.format(stats[name]) for name, form in measures.items() if stats[name] is not None]:
        rows.append(("Link", ", ".join(link)))
    if report["scored"]:
        rows.append(("Scored", f"{report['scored']:,} symbols, {report['scored_unlocked']:,} of them unlocked"))
        rows.append(("SER", f"{report['ser']:.3g} (errors: {report['errors']:,})"))
        if report["ber"] is not None:
            rows.append(("BER", f"{report['ber']:.3g} (errors: {report['bit_errors']:,})"))
        rows.append(("Information", f"{report['information_rate']:.4f} bits a symbol"))
    else:
        if stats["training_ser"] is not None:
            rows.append(("Training SER", f"{stats['training_ser']:.3g} on {stats['scored']:,} locked symbols"))
        if stats["predicted_ser"] is not None and report["locked"]:
            rows.append(("Predicted SER", f"{stats['predicted_ser']:.3g}"))
    for number, own in enumerate(stats["streams"]):
        snr = [f"SNR {own['snr_db']:.1f} dB"] if own["snr_db"] is not None else []
        ser = [f"SER {each['ser']:.3g}" for each in report.get("streams", [])[number : number + 1] if each["scored"]]
        rows.append((f"Stream {number}", ", ".join([*ser, *snr, own["status"]])))
    rows += [("Note", note) for note in report["notes"]]
    return rows + [("Wrote", path) for path in report["files"]]
