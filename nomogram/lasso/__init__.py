"""LASSO-Cox regression, held to R's glmnet."""
