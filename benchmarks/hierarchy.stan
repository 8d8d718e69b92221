// The posterior of task.pool=group, for three packaged models, with the same link and priors.
functions {
  // An axis holds the fields of decisionsim.fitting.ranges.AXIS.
  vector value_at(vector z, vector axis) {
    vector[rows(z)] share = inv_logit(z);
    if (axis[3] == 1) share = expm1(axis[4] * share) / axis[5];
    if (axis[3] == 2) share = 0.5 + tanh(axis[4] * (share - 0.5)) / axis[5];
    if (axis[3] == 3) return sinh(asinh(axis[1]) + axis[4] * share);
    return axis[1] + (axis[2] - axis[1]) * share;
  }

  real q_learning(row_vector theta, array[] int choice, data vector outcome) {
    array[2] real value = {0.0, 0.0};
    vector[size(choice)] lead;
    for (t in 1:size(choice)) {
      int c = choice[t];
      lead[t] = value[c] - value[3 - c];
      value[c] += theta[1] * (outcome[t] - value[c]);
    }
    return bernoulli_logit_lpmf(1 | theta[2] * lead);
  }

  // theta is alpha_1, alpha_2, beta_1, beta_2, w, trace and stickiness.
  real two_step(row_vector theta, array[] int choice, array[] int second, data vector reward) {
    array[2] real learnt = {0.0, 0.0};
    array[4] real value = {0.0, 0.0, 0.0, 0.0};
    matrix[size(choice), 3] cues;
    vector[size(choice)] lead;
    for (t in 1:size(choice)) {
      int c = choice[t];
      int s = second[t];
      real surprise = reward[t] - value[s];
      real left = fmax(value[1], value[2]);
      real right = fmax(value[3], value[4]);
      cues[t, 1] = c == 1 ? left - right : right - left;
      cues[t, 2] = learnt[c] - learnt[3 - c];
      cues[t, 3] = t == 1 ? 0 : (c == choice[t - 1] ? 1 : -1);
      lead[t] = value[s] - value[s % 2 == 1 ? s + 1 : s - 1];
      learnt[c] += theta[1] * (value[s] - learnt[c] + theta[6] * surprise);
      value[s] += theta[2] * surprise;
    }
    vector[3] weights = [0.4 * theta[3] * theta[5], theta[3] * (1 - theta[5]), theta[7]]';
    return bernoulli_logit_lpmf(1 | cues * weights) + bernoulli_logit_lpmf(1 | theta[4] * lead);
  }

  // theta is alpha_gain, alpha_loss, decay, beta_frequency and beta_perseverance.
  real orl(row_vector theta, array[] int choice, data vector outcome) {
    vector[4] value = zeros_vector(4);
    vector[4] frequency = zeros_vector(4);
    vector[4] perseverance = zeros_vector(4);
    real kept = 3 ^ -theta[3];
    vector[size(choice)] terms;
    for (t in 1:size(choice)) {
      int c = choice[t];
      int lost = outcome[t] < 0;
      int won = (outcome[t] > 0) - lost;
      real own = frequency[c] + theta[1 + lost] * (won - frequency[c]);
      terms[t] = categorical_logit_lpmf(c | value + theta[4] * frequency + theta[5] * perseverance);
      value[c] += theta[1 + lost] * (outcome[t] - value[c]);
      frequency -= theta[2 - lost] * (won / 3.0 + frequency);
      frequency[c] = own;
      perseverance[c] = 1;
      perseverance *= kept;
    }
    return sum(terms);
  }
}
data {
  int<lower=1, upper=3> kind;  // in the order above
  int people;
  int free;
  int trials;
  int terms;
  matrix[people, terms] predictors;  // the first is the intercept's
  array[free] vector[5] axes;
  array[people + 1] int starts;
  array[trials] int choice;
  array[trials] int second;
  vector[trials] outcome;
}
parameters {
  matrix[terms, free] coefficient;
  vector<lower=0>[free] spread;
  matrix[people, free] deviation;
}
transformed parameters {
  matrix[people, free] theta;
  for (a in 1:free) {
    theta[:, a] = value_at(predictors * coefficient[:, a] + spread[a] * deviation[:, a], axes[a]);
  }
}
model {
  coefficient[1] ~ normal(0, 1.5);
  to_vector(coefficient[2:]) ~ std_normal();
  spread ~ std_normal();
  to_vector(deviation) ~ std_normal();
  for (i in 1:people) {
    int a = starts[i] + 1;
    int b = starts[i + 1];
    if (kind == 1) target += q_learning(theta[i], choice[a:b], outcome[a:b]);
    if (kind == 2) target += two_step(theta[i], choice[a:b], second[a:b], outcome[a:b]);
    if (kind == 3) target += orl(theta[i], choice[a:b], outcome[a:b]);
  }
}
