import gymnasium


def balance(seed, gain=0.5):
    env, steps, ended = gymnasium.make("CartPole-v1"), 0, ()
    state = env.reset(seed=seed)[0]
    while not any(ended):  # push toward the side to which the pole is falling
        state, _, *ended, _ = env.step(int(state[2] + gain * state[3] > 0))
        steps += 1
    return {"steps": steps}
