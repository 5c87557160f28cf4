// One sound for each mood. They differ in rhythm as well as in pitch, which is what carries over a belt's noise.

/** @type {Record<string, { wave: OscillatorType, notes: number[], noteMs: number }>} A note of 0 Hz is a rest. */
const SOUNDS = {
  good: { wave: "square", notes: [1760], noteMs: 110 },
  again: { wave: "square", notes: [1320, 0, 1320], noteMs: 70 },
  info: { wave: "triangle", notes: [880, 1110, 1320], noteMs: 80 },
  doubt: { wave: "square", notes: [1175, 0, 740], noteMs: 170 },
  stop: { wave: "sawtooth", notes: [196, 196, 0, 196, 196], noteMs: 170 },
  hold: { wave: "sawtooth", notes: [988, 660, 988, 660, 988, 660], noteMs: 160 },
  idle: { wave: "square", notes: [520, 0, 520, 0, 520], noteMs: 50 },
};
const VOLUME = 0.5;

/** @type {AudioContext | undefined} Browsers allow one only after a key or a tap. */
let audio;
/** @type {OscillatorNode | undefined} */
let playing;

/** @param {string} mood */
export function play(mood) {
  const { wave, notes, noteMs } = SOUNDS[mood];
  audio ??= new AudioContext();
  audio.resume();
  playing?.stop();
  const [tone, volume, start] = [new OscillatorNode(audio, { type: wave }), new GainNode(audio), audio.currentTime];
  notes.forEach((hertz, index) => {
    tone.frequency.setValueAtTime(hertz, start + (index * noteMs) / 1000);
    volume.gain.setValueAtTime(hertz ? VOLUME : 0, start + (index * noteMs) / 1000);
  });
  tone.connect(volume).connect(audio.destination);
  tone.start();
  tone.stop(start + (notes.length * noteMs) / 1000);
  playing = tone;
  if (navigator.userActivation.hasBeenActive && notes.length * noteMs > 400) navigator.vibrate?.(notes.length * noteMs);
}
