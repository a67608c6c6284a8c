#pragma once

// Every constant of the quantizer that is a choice, and not a fact about a kernel or a number format.

#include <cstddef>
#include <cstdint>
#include <vector>

namespace circlet::quantizer {

struct Recipe {
  struct Ranges {
    /// Other samples have other outliers, so the calibration data understates what clipping costs.
    double clipping_weight = 4;
    /// So many normal numbers reach four deviations, which is where 8 bits are best clipped. Fewer get more room.
    double enough_elements = 1e4;
    /// One bit of sixteen keeps samples that are larger than the calibration data from being clipped.
    double wide_headroom = 2;
    /// Extremes this many times the usual elements are outliers. They leave the others few bits, so they get only twice
    /// the room by which the samples' extremes differ, and at most this.
    double outlier_ratio = 100, outlier_headroom = 1.25;
    /// Products of products have heavy tails. In 16 bits they get room for a peak so many times as rare as those seen,
    /// up to three bits. In 8 bits they are not clipped from this tail index on, which is five times a normal one's.
    double rarity = 30, largest_headroom = 8, heavy_tail = 0.25;
    /// Outliers can spare less: a tail gives them at most this, and only a heavy one more.
    double outlier_tail_headroom = 1.5;
    /// So far below its row's maximum, an element has no weight in a softmax of 16 bits: exp(-11) is 2^-16.
    double softmax_depth = 11;
    /// The largest outputs are those that a user looks for, and clipping would make them equal. So in 8 bits, outputs
    /// and the scores that decide them get their extremes and this much more, for 2 dB of their own rounding.
    double output_headroom = 1.25;
  } ranges;

  struct Rotation {
    /// The outliers that matter are in every sample, so a few show them.
    int64_t samples = 4;
    /// The largest of a rotated row's elements over their root mean square, as for some thousand normal numbers.
    double crest_factor = 4;
    /// A stream is rotated if 16 bits would leave it less than 40 dB, and the rotation gains at least 6.
    double tolerable_noise = 1e-4, least_gain = 4;
    /// Of the multiply-adds of the stream's layers. A norm between two sums, as in BERT, would need a third more.
    double max_added_work = 0.05;
  } rotation;

  struct Steps {
    /// Whole texts give a decoder its ranges. What only a step has is observed on so many steps, from so many texts,
    /// whose caches stay in memory.
    int64_t count = 128, texts = 8;
  } steps;

  struct Equalization {
    /// A MUL is worth its time if it divides the noise by this much, which is 1 dB.
    double least_gain = 1.25;
    /// Fewer rows say too little about a single channel.
    int64_t min_rows = 256;
    /// With fewer, and where 8 bits are enough or 16 are asked for, only a gain of 6 dB is trusted.
    double sure_gain = 4;
    /// A gate that lets scales pass costs a MUL, and in 8 bits its table, so it must gain 12 dB.
    double gain_of_a_gate = 16;
    /// Each channel now touches the end of the range, so each can pass it in other samples.
    double headroom = 1.25;
    /// SmoothQuant's exponents: how much of the channels' spread moves into the weights. The best of them is taken.
    std::vector<float> strengths = {0.35F, 0.5F, 0.65F, 0.8F, 1.0F};
    /// A channel that was quiet in calibration need not stay so. Each gets room for this share of the median channel,
    /// and for this share of the loudest.
    float room_of_median = 0.8F, room_of_loudest = 1e-3F;
    /// Behind a rectifier most channels are seldom active, and any may become as loud as this quantile of them.
    double rectified_quantile = 0.99;
    /// A product with a rectified factor counts as rectified while its negative side is below this share of the other.
    float rectified_asymmetry = 0.25F;
    /// The share of the weights' noise that error feedback leaves.
    double weight_noise_left = 0.5;
    /// Two MULs of 16 bits become one if the factors of either are this close, which costs the other five bits.
    double max_spread_of_a_merged_factor = 32;
    /// So many units of a hidden layer, which is what an NPU computes at once, go apart if that halves the others'
    /// range.
    int64_t loud_units = 16;
    float least_loudness = 2;
  } equalization;

  /// The noise that is intended, and the share of the cycles that each decibel on the way there may cost.
  struct Ambition {
    double noise, worth_of_a_decibel;
    /// So much more than the least cycles counts as nothing.
    double allowance = 0;
  };

  struct Precision {
    /// Noise over signal. It is an SQNR of 25 dB, at which a classifier hardly changes its mind.
    double tolerable_noise = 3.2e-3;
    /// More noise costs this share of the cycles, times the cube of the excess. So the first decibel is worth 3 % of
    /// them and each further one twice as much, and no sample tips the plan over an edge.
    double urgency = 0.03;
    /// A model that misses it is brought as much further as it missed, up to 31 dB, since it is the kind that loses
    /// more on unseen inputs. What the kernels add hides about half of each decibel.
    Ambition in_8_bits = {tolerable_noise / 4, 0.008};
    /// Where the cycles are only a guess, accuracy comes first for a fifth more of them, and counts for more beyond.
    Ambition without_costs = {in_8_bits.noise, 0.03, 0.2};
    /// Whoever asks for 16 bits values accuracy more, up to 40 dB.
    Ambition in_16_bits = {1e-4, 0.016};
    /// Of the layers' multiply-adds, in a model that is asked for in 8 bits. With 0, nothing has 16 bits.
    double max_int16_share = 1;
    /// Layers of 8 bits must save this share of the cycles, which is about the error in comparing two estimates.
    double least_saving = 0.02;
    /// The choices whose estimates are nearest to these noises are measured as a whole, since the knee is among them.
    std::vector<double> finalists = {tolerable_noise * 2, tolerable_noise / 2, tolerable_noise / 8};
  } precision;

  struct Trials {
    /// The multiply-adds that one measurement may take, which is a second or two, and what else counts as one.
    double affordable_work = 1.2e11, work_of_an_element = 40, work_of_a_node = 1e5;
    /// Beyond that, a part's noise is followed through at least so many nodes, which are about half a block of a
    /// transformer, and only so many parts are followed to the end. On eight networks, that errs by less than the
    /// noises of two samples differ.
    size_t reach = 16, probes = 24;
    /// A few roundings of the whole model get so many samples, whatever they cost.
    size_t least_samples = 2;
    /// After two samples with this noise, which is 14 dB, four more cannot bring a model within 6 dB of the tolerable.
    double hopeless_noise = 0.04;
  } trials;

  struct Norms {
    /// Up to these ratios, each cheaper form errs by less than about half a percent in the quietest row: the largest
    /// square over the least variance, and the largest variance over the least with one iteration of Newton's method.
    double max_square_ratio = 2000, max_spread_of_newton = 100;
    /// A row is divided by no less than this share of the largest element, which bounds what RSQRT's table must span.
    double least_divisor = 1.0 / 128;
    /// One element near 1 gives such a row a variance near 1 / length. Less than this share of that means a row of
    /// zeros.
    double least_variance = 0.25;
    /// A shorter row counts as this long, since RSQRT's table then has room for rows below the least divisor.
    double short_row = 64;
    /// An epsilon below this share of the least variance is not worth its operators.
    double negligible_epsilon = 1e-3;
  } norms;

  struct Kernels {
    /// A table of 16 bits has 128 intervals below the extremes. RSQRT's errs by 0.15 % at a sixteenth of them.
    double max_spread_of_table = 16;
    /// Range reduction adds this share of the largest value, which is one such interval.
    double reduction_offset = 1.0 / 128;
    /// A softmax of 16 bits gives each element far below the maximum a weight of 2^-15. So many take 1.5 % from the
    /// rest.
    int64_t max_far_elements = 512;
    /// A kernel's fixed range must hold this many times what was seen.
    double fixed_range_headroom = 1.5;
  } kernels;

  struct Products {
    /// More matrices than this are windows or tokens, which are alike.
    int64_t max_heads = 32;
    /// In a longer row, the probabilities up to this one get a product of their own, and with it four more bits.
    int64_t few_probabilities = 64;
    double small_probability = 1.0 / 16;
    /// The largest scores decide a softmax, so where products have only 8 bits, none is clipped.
    double headroom = 1.1;
  } products;

  struct Tables {
    /// An embedding table is a large part of a file, so it has 8 bits down to 34 dB, which costs half a dB at 25.
    double tolerable_noise = 4e-4;
  } tables;

  struct Verdict {
    /// Every fifth sample is held out: six of the usual 32 judge to about 2 dB, and the ranges hardly miss them. They
    /// stay in memory, hence the limit.
    int64_t one_held_out_of = 5, max_held_out = 16;
    /// Below these SQNRs a part is poor, which is worth 16 bits between the layers, or ruined, which is worth any
    /// remedy. They are errors of 10 % and 18 %.
    double poor = 20, ruined = 15;
    /// Nothing is written below this one, an error of a third.
    double floor = 10;
    /// A remedy that reaches none of them must at least halve the noise.
    double least_gain = 3;
    /// Floats take the model off the NPU, so above the floor they must cure it: the error must fall to a quarter.
    double least_gain_of_floats = 12;
  } verdict;

  struct Weights {
    /// Smaller constants save too little to be worth any error.
    int64_t min_elements = 1024;
    /// A bias gets this many times the room that it needs, since its correction is yet to be added.
    double bias_headroom = 2;
    /// Correlations are kept among so many neighbouring inputs, and from so many rows of a sample. They bound the
    /// memory and the time of error feedback.
    int64_t largest_block = 768, rows_of_a_sample = 256;
    /// GPTQ damps the moments by 1 %. Few rows for the size of a block add to that, since they show false correlations.
    double damping = 0.01, damping_of_few_rows = 0.5;
    /// Few weights cannot make up for each other, but one of several scales often happens to suit them. So many are
    /// tried for a row up to that length, each wider than the last by that share.
    int64_t short_row = 128;
    int scales_of_a_short_row = 16;
    float scale_increment = 0.007F;
    /// With 4 bits, a scale that clips the largest weight a little is often better. These multiples of the widest one
    /// are tried: fewer in a block, where that weight is a larger share of the energy.
    float first_multiple = 1.06F, multiple_decrement = 0.03F;
    int multiples_of_a_row = 20, multiples_of_a_block = 9;
    /// With samples, so many of the weights of a model that is asked for in 4 bits may have 8. With the scales of
    /// their blocks, all then have 6 bits on average.
    double max_int8_share = 0.375;
    /// A constant whose 4 bits add less noise than this, which is 60 dB, does not get them.
    double negligible_noise = 1e-6;
    /// The noise of each constant is measured on so many samples, which for a decoder are short texts.
    int64_t trials = 2, tokens_of_a_trial = 48;
    /// A decoder samples so many texts, which give a block of moments four rows for each column.
    int64_t texts = 16, tokens_of_a_text = 192;
    /// A factor between a layer's input and its weights stays this close to the median one, since a few tokens with
    /// huge activations would have it starve the rest of a block.
    float largest_factor = 4;
    /// So many rows of the weights give the factors, and must show this gain for a MUL to be worth its time.
    int64_t rows_for_balance = 256;
    double least_gain_of_balance = 1.05;
    /// Whether weights that are whole multiples of a scale keep it. That is for those which the source has quantized.
    bool keeps_grids = false;
  } weights;
};

}  // namespace circlet::quantizer
