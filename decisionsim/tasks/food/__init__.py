"""Food-reward learning, after Hammond et al. (2012) and the NetLogo model of Sedlak, Kasman and
Wilensky (2023). This is an independent implementation of the model's described behaviour."""
