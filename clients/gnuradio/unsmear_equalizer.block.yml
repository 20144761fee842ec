id: unsmear_equalizer
label: Unsmear Equalizer
category: '[unsmear]'
flags: [python]

parameters:
- id: input_type
  label: Input Type
  dtype: enum
  options: [complex, float]
  option_labels: [Complex, Float]
  hide: part
- id: output
  label: Output
  dtype: enum
  options: [symbols, llrs, equalized]
  option_labels: [Symbols, LLRs, Equalized]
- id: also_equalized
  label: Equalized Port
  dtype: bool
  default: 'False'
  hide: ${ 'all' if output == 'equalized' else 'part' }
- id: constellation
  label: Constellation
  dtype: raw
  default: '"qpsk"'
- id: prior
  label: Prior
  dtype: raw
  default: None
  hide: part
- id: sps
  label: Input Samples per Symbol
  dtype: real
  default: '2'
- id: channels
  label: Channels
  dtype: int
  default: '1'
  hide: part
- id: streams
  label: Streams
  dtype: int
  default: '1'
  hide: part
- id: carrier
  label: Carrier
  dtype: raw
  default: '0'
  hide: part
- id: dispersion
  label: Dispersion
  dtype: raw
  default: '0'
  hide: part
- id: latency
  label: Latency
  dtype: int
  default: '128'
  hide: part
- id: training_sequence
  label: Training Sequence
  dtype: raw
  default: '[]'
  hide: part
- id: training_start_tag
  label: Training Start Tag
  dtype: string
  default: ''
  hide: part
- id: burst_length
  label: Burst Length
  dtype: int
  default: '0'
  hide: ${ 'all' if training_start_tag else 'part' }
- id: model
  label: Model
  dtype: raw
  default: '"auto"'
- id: adapt
  label: Adapt
  dtype: enum
  options: [always, training]
  option_labels: [Always, On Training Only]
  hide: part
- id: url
  label: Server URL
  category: Server
  dtype: string
  default: ''
  hide: ${ 'none' if url else 'part' }
- id: session_name
  label: Session Name
  category: Server
  dtype: string
  default: ''
  hide: part

inputs:
- domain: stream
  dtype: ${ input_type }
  multiplicity: ${ channels }

outputs:
- label: ${ output }
  domain: stream
  dtype: ${ 'byte' if output == 'symbols' else 'float' if output == 'llrs' else 'complex' if carrier else input_type }
  multiplicity: ${ streams }
- label: equalized
  domain: stream
  dtype: ${ 'complex' if carrier else input_type }
  multiplicity: ${ streams }
  hide: ${ not also_equalized or output == 'equalized' }

asserts:
- ${ 1 <= sps <= 4096 }
- ${ burst_length >= 0 }
- ${ 1 <= streams <= channels <= 16 }

templates:
  imports: import unsmear_gnuradio
  make: |-
    unsmear_gnuradio.Equalizer(
        ${constellation},
        ${sps},
        input_type=${input_type},
        outputs=["${output}"] + (["equalized"] if ${also_equalized} and "${output}" != "equalized" else []),
        training_sequence=${training_sequence},
        training_start_tag=${training_start_tag},
        burst_length=0 if ${training_start_tag} else ${burst_length},
        prior=${prior},
        channels=${channels},
        streams=${streams},
        carrier=${carrier},
        dispersion=${dispersion},
        latency=${latency},
        model=${model},
        adapt="${adapt}",
        url=${url},
        session_name=${session_name},
    )

documentation: |-
  Equalizes a stream and follows its gain, symbol timing and carrier. It needs no tuning.

  Constellation: a constellation object, a name such as "qam16", or a list of points.

  Prior: each point's probability, in the points' order, such as [0.6, 0.25, 0.1, 0.05]. With None it is learned.

  Channels and Streams: an input for each antenna, polarisation or lane, and outputs for each stream sent at once.

  Carrier: the signal's centre in cycles a sample, such as 12000 / samp_rate, or "auto". With one, float input is passband.

  Dispersion: symbols of group delay across one symbol rate, or "auto". It may need a longer Latency, in symbols.

  Training Sequence: 16 or more point values. With a Training Start Tag, it is expected at each such tag. Without one it
  is a preamble: the block finds it, and puts out only the bursts. With no sequence the block starts blind.

  LLRs are one float a bit, most significant first, positive for a 1.

  Model: "auto", another kind's name, or a dict such as {"kind": "lms", "taps": 11, "feedback": 3}.

  Server URL: leave it empty to equalize in this process. The key is read from UNSMEAR_API_KEY.

file_format: 1
