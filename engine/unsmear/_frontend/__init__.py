"""From input samples to what a model reads: stages that each declare a rate and a delay. `chain` joins them."""
