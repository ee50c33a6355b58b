// The heat map's data. A spot is one step of one rank, with a value for each layer.

const measureTitle = measure =>
    measure === 'length' ? 'Step time' : measure[0].toUpperCase() + measure.slice(1).replaceAll('_', ' ');

function unpack(base64, Type) {
  const text = atob(base64);
  const octets = new Uint8Array(text.length);
  for (let i = 0; i < text.length; ++i) octets[i] = text.charCodeAt(i);
  return new Type(octets.buffer);
}

class Spots {
  constructor(run) {
    this.run = run;
    this.places = unpack(run.heat_map.spots, Uint32Array);
    this.values = unpack(run.heat_map.values, Float32Array);
    this.medians = unpack(run.heat_map.medians, Float32Array);
    this.all = Array.from({length: this.places.length / 2}, (_, spot) => spot);
    const ranges = new Map(run.ranges.map(range => [range.id, range]));
    const layers = run.layers.map(({measure, range: id}, index) => {
      const range = ranges.get(id);
      const title = range ? fullName(range) + (measure === 'device' ? ' (device)' : '') : measureTitle(measure);
      return {index, measure, range, title};
    });
    /** Those with something to show. */
    this.layers = layers.filter(layer => layer.range || layer.measure === 'length' ||
                                    this.all.some(spot => this.value(spot, layer) > 0));
  }

  rankIndex(spot) {
    return this.places[2 * spot];
  }

  rank(spot) {
    return this.run.means[this.rankIndex(spot)].rank;
  }

  /** Has the spot's `step` and `column`, and the `median_spot` among its peers. */
  baseline(spot) {
    return this.run.baselines[this.places[2 * spot + 1]];
  }

  value(spot, layer) {
    return this.values[spot * this.run.layers.length + layer.index];
  }

  /** Over the median of its peers in that step. */
  excess(spot, layer) {
    const median = this.medians[this.places[2 * spot + 1] * this.run.layers.length + layer.index];
    return this.value(spot, layer) - median;
  }

  describe(spot) {
    const {step} = this.baseline(spot);
    return `Rank ${this.rank(spot)}${step === null ? '' : `, step ${step}`}`;
  }
}
