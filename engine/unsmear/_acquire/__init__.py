"""Finding a signal: by correlation with known symbols, blind, or by putting a known model back in step."""
