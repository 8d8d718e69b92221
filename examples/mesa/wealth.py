from mesa.examples import BoltzmannWealth


def wealth(seed, agents=50, steps=20):
    model = BoltzmannWealth(n=agents, width=10, height=10, seed=seed)
    for _ in range(steps):
        model.step()
    return {"gini": model.compute_gini(), "course": model.datacollector.get_model_vars_dataframe()}
