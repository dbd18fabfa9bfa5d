"""scikit-learn's interface to training and inference, and what a model file may hold."""
