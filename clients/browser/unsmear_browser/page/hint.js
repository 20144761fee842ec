// A program that streams to a session, ready to paste.

import { html } from "./dom.js";
import { hasKey } from "./server.js";

function program({ id, config }) {
  const url = JSON.stringify(new URL(".", location.href).href);
  // The key itself stays off the screen and out of the clipboard.
  const key = hasKey() ? ', api_key=os.getenv("UNSMEAR_API_KEY") or getpass.getpass("API key: ")' : "";
  // Random labels would contradict a frame's own.
  const training = config.frame ? "" : ", training=link.symbols[:2000]";
  const mixing = `numpy.eye(${config.channels}, ${config.streams}) + 0.3`;
  const simulated =
    config.channels > 1
      ? `several(eq.constellation, 30_000, samples_per_symbol=rate, taps=${mixing}, snr_db=32)`
      : "link(eq.constellation, 30_000, samples_per_symbol=rate, taps=[1, 0.4], snr_db=32)";
  return `import ${hasKey() ? "getpass, os, " : ""}time
import numpy, unsmear.simulate, unsmear_client

url, session = ${url}, "${id}"
with unsmear_client.connect(url, session_id=session${key}) as eq:
    rate = eq.config.samples_per_symbol
    link = unsmear.simulate.${simulated}
    first, *rest = numpy.array_split(link.samples, 10)
    print(eq.process(first${training}))
    for samples in rest:
        time.sleep(0.5)
        print(eq.process(samples))

`;
}

export const howToStream = (session) => [
  html("p", {}, "Nothing has been sent to this session yet. This Python program sends it a simulated link:"),
  html("pre", { tabindex: 0 }, program(session)),
];
